# package.sh sets the variables. There are no maintainer scripts: the units run their own copy of
# the binary, so installing, upgrading or removing this package does nothing to an installed gate.
name: switchgate
version: ${VERSION}
version_schema: none
arch: ${ARCHITECTURE}
maintainer: ${MAINTAINER}
section: admin
description: |
  Firewall gate and installer for Docker Compose stacks
  A port that Docker publishes ignores UFW. switchgate installs an nftables gate
  and UFW rules that admit only the intended peers, and then runs the stack
  behind them under systemd, with history and rollback.

# Only suggested: apt would remove what this package had brought in along with it, from under the stack.
suggests:
  - ufw
  - docker-ce | docker.io
  - docker-compose-plugin | docker-compose-v2 | docker-compose (>= 2)

contents:
  - {src: "${STAGE}/bin/*", dst: /usr/bin/, expand: true}
  - {src: "${STAGE}/share/man/man1/*", dst: /usr/share/man/man1/, expand: true}
  - {src: "${STAGE}/share/doc/switchgate/*", dst: /usr/share/doc/switchgate/, expand: true}
  - {src: "${STAGE}/share/bash-completion/completions/*", dst: /usr/share/bash-completion/completions/, expand: true}
  - {src: "${STAGE}/share/fish/vendor_completions.d/*", dst: /usr/share/fish/vendor_completions.d/, expand: true}
  - {src: "${STAGE}/share/zsh/site-functions/*", dst: /usr/share/zsh/vendor-completions/, expand: true}
