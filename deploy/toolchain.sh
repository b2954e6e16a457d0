# shellcheck shell=sh
# Sourced by the scripts that build, with $checkout set and the arguments to run again with.
# It sets $go, or exits 127. GO names another toolchain.

# Root would leave files that the user cannot replace, in the checkout and in Go's cache.
if [ "$(id -u)" = 0 ] && [ "${SUDO_USER:-root}" != root ] && [ "$(stat -c %u "$checkout")" != 0 ]; then
	exec runuser -u "$SUDO_USER" -- env -u SUDO_USER "$(readlink -f "$0")" "$@"
fi

# sudo resets PATH. A login shell knows the user's own choice, and may print a greeting first.
find_go() {
	shell=$(getent passwd "$(id -u)" | cut -d: -f7)
	for candidate in "${GO:-}" "$("${shell:-sh}" -l -c 'command -v go' </dev/null 2>/dev/null | tail -n 1)" \
		go /usr/local/go/bin/go /usr/lib/go/bin/go /snap/bin/go "${HOME:-}/.local/go/bin/go"; do
		if [ -n "$candidate" ] && command -v "$candidate"; then return; fi
	done
	return 1
}

if [ -z "${SUDO_COMMAND:-}" ] && command -v "${GO:-go}" >/dev/null; then
	go=${GO:-go}
elif ! go=$(find_go); then
	echo "switchgate: Go was not found. Install Go 1.27 or later from https://go.dev/dl, then run 'make build' in $checkout." >&2
	exit 127
fi
