# An open connection can outlive a lock-out. Only a new one shows that there is none.
- name: Note this connection
  ansible.builtin.raw: &identify_connection echo "$SSH_CONNECTION"
  become: false
  changed_when: false
  register: switchgate_old_connection

- name: Close it
  ansible.builtin.meta: reset_connection

- name: Connect again
  ansible.builtin.raw: *identify_connection
  become: false
  changed_when: false
  register: switchgate_new_connection
  ignore_unreachable: true

- name: Leave the change to revert
  ansible.builtin.fail:
    msg: >-
      No new SSH connection could be made after {{ switchgate_installer }}, so its change reverts
      at {{ switchgate_result.confirm_by }}.
  # With some SSH settings, reset_connection leaves the shared connection open and says nothing.
  when: >-
    switchgate_new_connection is unreachable
    or (switchgate_old_connection.stdout | trim | length > 0 and switchgate_new_connection.stdout == switchgate_old_connection.stdout)

- name: Confirm the change
  ansible.builtin.command:
    argv: ["{{ switchgate_bin_dir }}/switchgate", confirm, --stack, "{{ switchgate_result.stack }}"]
  changed_when: true
