# It also fills check mode's temporary directory, which is no change to the host.
- name: Copy the binaries
  ansible.builtin.copy:
    src: "{{ switchgate_binaries }}/{{ item }}"
    dest: "{{ switchgate_to.bin }}/"
    owner: root
    group: root
    mode: "0755"
  loop: [switchgate, switchgate-agent]
  diff: false
  register: switchgate_copied_binaries
  changed_when: switchgate_copied_binaries.changed and switchgate_to == switchgate_in_place

- name: Create the stack's directory
  ansible.builtin.file:
    path: "{{ switchgate_to.stack }}"
    state: directory
    owner: root
    group: root
    mode: "0755"
  register: switchgate_directory
  changed_when: switchgate_directory.changed and switchgate_to == switchgate_in_place

# It leaves existing directories alone: install-systemd owns those that are bind mounts.
- name: Copy the stack's files
  ansible.builtin.copy:
    src: "{{ item.path }}"
    dest: "{{ switchgate_to.stack }}/{{ item.path | dirname | relpath(switchgate_stack_source) }}/"
    # The installers refuse input that a group can write, as it can in many a checkout.
    mode: "u=rw{{ 'x' * item.xusr }},go={{ 'r' * item.roth }}{{ 'x' * item.xoth }}"
  loop: "{{ switchgate_source.files | rejectattr('path', 'search', '/[.]git/') | list }}"
  loop_control: {label: "{{ item.path }}"}
  diff: false # Compose secrets may be among them
  register: switchgate_copied_stack
  changed_when: switchgate_copied_stack.changed and switchgate_to == switchgate_in_place

- name: Write the private .env
  ansible.builtin.copy:
    content: "{{ switchgate_env }}"
    dest: "{{ switchgate_to.stack }}/.env"
    owner: root
    group: root
    mode: "0600"
  when: switchgate_env | length > 0
  no_log: true
  diff: false
  register: switchgate_copied_env
  changed_when: switchgate_copied_env.changed and switchgate_to == switchgate_in_place
