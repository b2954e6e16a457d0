#!/bin/sh
# usage: manual.sh DIRECTORY
# Writes the man pages and shell completions into DIRECTORY, laid out as under /usr/local/share.
set -eu

checkout=$(readlink -f "$(dirname "$(readlink -f "$0")")/../..")
. "$checkout/deploy/toolchain.sh"
output=$(readlink -m "$1")

cd "$checkout"
umask 022
export SOURCE_DATE_EPOCH="${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}"
rm -rf "$output/man" "$output/bash-completion" "$output/zsh" "$output/fish"
# The same flags as the release build, so that Go compiles only the generator.
CGO_ENABLED=0 "$go" run -trimpath -tags manual ./cmd/switchgate "$output"
gzip -9 --no-name "$output"/man/man1/*.1
