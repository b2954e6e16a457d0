# Required, on the controller: the directories that hold the two binaries, and the stack's files.
switchgate_binaries: ""
switchgate_stack_source: ""

# The text of the private .env, such as a Vault variable. Leave it empty if the stack needs none.
switchgate_env: ""

# On each host. Unless the Compose file has a name, the stack is named after its directory.
switchgate_stack_dir: /opt/{{ switchgate_stack_source | normpath | basename }}
switchgate_bin_dir: /usr/local/bin

# A change reverts by itself unless Ansible connects again, and confirms it, within this time.
switchgate_confirm_within: 2m
# How long the services may take to become healthy.
switchgate_timeout: 5m
