switchgate_links: [install-web-gate, install-systemd, production-config-check]

# The files that take effect merely by being in the stack's directory.
switchgate_discovered_files: '((docker-)?compose(\.override)?\.ya?ml|switchgate\.yaml)$'

switchgate_arguments:
  install-web-gate: []
  install-systemd: [--timeout, "{{ switchgate_timeout }}"]

# Where the installers run from. Check mode may use a copy.
switchgate_in_place: {bin: "{{ switchgate_bin_dir }}", stack: "{{ switchgate_stack_dir }}"}

switchgate_result: "{{ (switchgate_run.stdout | default('') or '{}') | from_json }}"
switchgate_errors: "{{ switchgate_result.findings | default([]) | selectattr('severity', '==', 'error') | map(attribute='rule') | list }}"

# install-systemd refuses to plan behind a gate that was only planned. A real run would go on.
switchgate_awaits_gate: "{{ ansible_check_mode and switchgate_gate_planned | default(false) and switchgate_errors == ['gate-inactive'] }}"
