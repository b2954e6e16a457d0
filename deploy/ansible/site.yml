- name: Deploy a Compose stack behind its gate
  hosts: switchgate
  become: true
  gather_facts: false
  # A change that breaks or locks out one host never reaches the next.
  serial: "{{ switchgate_serial | default(1) }}"
  max_fail_percentage: 0 # not any_errors_fatal, which goes on after an unreachable host
  roles:
    - switchgate
