# Runs one installer, and leaves its JSON in switchgate_result. That holds no secret, so it is logged.
- name: Run {{ switchgate_installer }}
  ansible.builtin.command:
    argv: "{{ [switchgate_from.bin ~ '/switchgate', switchgate_installer, '--json'] + switchgate_arguments[switchgate_installer] + switchgate_mode }}"
    chdir: "{{ switchgate_from.stack }}"
  vars:
    switchgate_mode: "{{ ['--dry-run'] if ansible_check_mode else ['--confirm-within', switchgate_confirm_within] }}"
  check_mode: false
  register: switchgate_run
  changed_when: switchgate_result.changed | default(false) or switchgate_awaits_gate
  failed_when: switchgate_run.rc != 0 and not switchgate_awaits_gate

- name: Show what changes for people
  ansible.builtin.debug:
    msg: "{{ switchgate_result.access + switchgate_result.findings | map(attribute='message') | list }}"
  when: not switchgate_awaits_gate and (switchgate_result.access + switchgate_result.findings) | length > 0
