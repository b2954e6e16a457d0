#!/bin/sh
# Installs and starts the stack in the current directory, behind its gate. Run it with sudo; see --help.
exec "$(dirname "$(readlink -f "$0")")/run.sh" install-systemd "$@"
