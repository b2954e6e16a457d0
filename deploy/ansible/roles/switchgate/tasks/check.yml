# Check mode has copied nothing, so the host's files may be old or absent. The dry runs then read
# a temporary copy of the new ones.
- name: Plan
  vars:
    switchgate_copy:
      bin: "{{ switchgate_scratch.path }}"
      stack: "{{ switchgate_scratch.path }}/stack/{{ switchgate_stack_dir | normpath | basename }}"
    switchgate_from: "{{ switchgate_in_place if switchgate_scratch is skipped else switchgate_copy }}"
  block:
    - name: Create a temporary directory
      ansible.builtin.tempfile:
        path: /opt # temporary directories are often mounted noexec
        prefix: .switchgate-check-
        state: directory
      when: >-
        [switchgate_copied_binaries, switchgate_copied_stack, switchgate_copied_env, switchgate_removed]
        | select('changed') | list | length > 0
      check_mode: false
      changed_when: false
      register: switchgate_scratch

    - name: Copy the new files there
      ansible.builtin.import_tasks: copy.yml
      vars:
        switchgate_to: "{{ switchgate_copy }}"
      when: switchgate_scratch is not skipped
      check_mode: false

    - name: Plan the gate
      ansible.builtin.import_tasks: run.yml
      vars: {switchgate_installer: install-web-gate}

    - name: Note whether the gate would change
      ansible.builtin.set_fact:
        switchgate_gate_planned: "{{ switchgate_run is changed }}"

    - name: Plan the stack
      ansible.builtin.import_tasks: run.yml
      vars: {switchgate_installer: install-systemd}

  always:
    - name: Remove the temporary directory
      ansible.builtin.file:
        path: "{{ switchgate_scratch.path }}"
        state: absent
      when: switchgate_scratch.path is defined
      check_mode: false
      changed_when: false
