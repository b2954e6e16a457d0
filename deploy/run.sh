#!/bin/sh
# usage: run.sh COMMAND [ARGUMENT...]
# Runs this checkout's switchgate in the caller's directory, and builds it first if it is out of date.
set -eu

checkout=$(dirname "$(dirname "$(readlink -f "$0")")")
binary=$checkout/bin/switchgate

up_to_date() {
	[ -x "$binary" ] && [ -z "$(cd "$checkout" && find . -path ./.git -prune -o -type f -newer "$binary" \
		\( -name '*.go' -o -name go.mod -o -name go.sum -o -path './templates/*' \) -print -quit)" ]
}

if ! up_to_date; then
	status=0
	"$checkout/deploy/build.sh" >&2 || status=$? # standard output is kept for --json
	if [ "$status" = 127 ] && binary=$(command -v switchgate); then
		echo "switchgate: using the installed $binary instead." >&2
	elif [ "$status" != 0 ]; then
		exit 125 # no verdict
	fi
fi
exec "$binary" "$@"
