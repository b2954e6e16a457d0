#!/bin/sh
# Installs the firewall gate for the stack in the current directory. Run it with sudo; see --help.
exec "$(dirname "$(readlink -f "$0")")/run.sh" install-web-gate "$@"
