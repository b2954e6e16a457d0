#!/bin/sh
# usage: build.sh [DIRECTORY]
# Builds the static commands and their links into DIRECTORY, by default the checkout's bin/.
# It works under sudo, and exits 127 if it finds no Go.
set -eu

checkout=$(dirname "$(dirname "$(readlink -f "$0")")")
. "$checkout/deploy/toolchain.sh"
output=$(readlink -m "${1:-$checkout/bin}")

cd "$checkout"
# --long keeps the commit in the name of a tagged release too.
version=$(git describe --tags --long --always --dirty 2>/dev/null || echo unknown)
CGO_ENABLED=0 "$go" build -trimpath -ldflags "-s -w -X main.version=$version" -o "$output/" ./cmd/...
for link in install-web-gate install-systemd production-config-check; do
	ln -sf switchgate "$output/$link"
done
