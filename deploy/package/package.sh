#!/bin/sh
# usage: package.sh ARCHITECTURE...
# Builds a .deb and a tarball for each Go architecture into the checkout's dist/, with SHA256SUMS.
# One commit and one toolchain always give the same bytes.
set -eu

checkout=$(readlink -f "$(dirname "$(readlink -f "$0")")/../..")
. "$checkout/deploy/toolchain.sh"
cd "$checkout"
umask 022

if ! commit=$(git rev-parse --short HEAD); then
	echo "switchgate: a package is named after its commit. Run this in a Git clone." >&2
	exit 1
fi
SOURCE_DATE_EPOCH=$(git log -1 --format=%ct)
release=$(git describe --tags --abbrev=0 --match 'v[0-9]*' 2>/dev/null || echo v0.0.0)
# To dpkg, a later commit is then an upgrade, and so is v1.0.0 after v1.0.0-rc1.
VERSION=$(echo "${release#v}" | tr - '~')+$(date --utc --date="@$SOURCE_DATE_EPOCH" +%Y%m%d%H%M%S).g$commit
git diff --quiet HEAD || VERSION=$VERSION.dirty
export SOURCE_DATE_EPOCH VERSION MAINTAINER="${MAINTAINER:-switchgate maintainers}"

STAGE=$(mktemp -d)
trap 'rm -rf "$STAGE"' EXIT
export STAGE GO="$go"
deploy/package/manual.sh "$STAGE/share"
install -D -m 0644 -t "$STAGE/share/doc/switchgate" docs/*.md docs/*.json

mkdir -p dist
rm -f dist/switchgate_*
for architecture; do
	name=switchgate_${VERSION}_$architecture
	GOOS=linux GOARCH=$architecture deploy/build.sh "$STAGE/bin"
	ARCHITECTURE=$architecture "$go" tool -modfile=tools/nfpm/go.mod nfpm package \
		--config deploy/package/nfpm.yaml --target "dist/$name.deb"
	tar --create --gzip --file "dist/$name.tar.gz" --directory "$STAGE" --transform "s,^,$name/,S" \
		--sort=name --mtime="@$SOURCE_DATE_EPOCH" --owner=0 --group=0 --numeric-owner bin share
done
cd dist
sha256sum switchgate_* | tee SHA256SUMS
