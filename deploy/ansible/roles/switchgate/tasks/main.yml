- name: Check the role's variables
  ansible.builtin.assert:
    quiet: true
    that:
      - switchgate_binaries | length > 0 and switchgate_stack_source | length > 0
      - (switchgate_binaries ~ '/switchgate') is file
      - switchgate_stack_source is directory
      - switchgate_env | length == 0 or (switchgate_stack_source ~ '/.env') is not exists
    fail_msg: >-
      Set switchgate_binaries and switchgate_stack_source to absolute paths of directories on the
      controller. If you set switchgate_env, keep no .env among the stack's files.

- name: List the stack's files
  ansible.builtin.find:
    paths: "{{ switchgate_stack_source }}"
    recurse: true
    hidden: true
  delegate_to: localhost
  become: false
  vars: {ansible_become: false, ansible_python_interpreter: "{{ ansible_playbook_python }}"}
  register: switchgate_source

- name: Copy the binaries and the stack
  ansible.builtin.import_tasks: copy.yml
  vars:
    switchgate_to: "{{ switchgate_in_place }}"

- name: Link the commands
  ansible.builtin.file:
    path: "{{ switchgate_bin_dir }}/{{ item }}"
    src: switchgate
    state: link
    follow: false
    force: "{{ ansible_check_mode }}" # the binary may not be there yet
  loop: "{{ switchgate_links }}"

- name: Find the host's Compose files
  ansible.builtin.find:
    paths: "{{ switchgate_stack_dir }}"
    patterns: ["{{ switchgate_discovered_files }}"]
    use_regex: true
  register: switchgate_found
  when: not (ansible_check_mode and switchgate_directory is changed)

# A switchgate.yaml that stayed behind would go on admitting its peers.
- name: Remove those that the stack no longer has
  ansible.builtin.file:
    path: "{{ item }}"
    state: absent
  loop: "{{ switchgate_found.files | default([]) | map(attribute='path') | list }}"
  when: (switchgate_stack_source ~ '/' ~ item | basename) is not exists
  register: switchgate_removed

# Each is confirmed alone, so that a failed release cannot take back a revocation.
- name: Run the installers
  ansible.builtin.include_tasks: install.yml
  loop: [install-web-gate, install-systemd]
  loop_control: {loop_var: switchgate_installer}
  when: not ansible_check_mode

- name: Plan the installers' changes
  ansible.builtin.include_tasks: check.yml
  when: ansible_check_mode
