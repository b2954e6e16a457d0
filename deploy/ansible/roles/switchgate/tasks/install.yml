- name: Make a provisional change
  ansible.builtin.import_tasks: run.yml
  vars:
    switchgate_from: "{{ switchgate_in_place }}"

- name: Keep it, if the host can still be reached
  ansible.builtin.include_tasks: confirm.yml
  when: switchgate_result.confirm_by is defined
