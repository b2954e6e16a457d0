# Runs once, in a booted server. What it leaves on disk is the state that every host starts from.
set -euo pipefail

useradd --create-home --uid 1500 --shell /bin/bash deploy
echo 'deploy ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/deploy
chmod 0440 /etc/sudoers.d/deploy
echo server >/etc/hostname
printf '%s\n' '127.0.0.1 localhost server' '::1 localhost' >/etc/hosts
: >/etc/resolv.conf

# No registry is reachable, so images are made from the server's own packages.
start_image() {
	cd "$(mktemp -d)"
	chmod 0755 .
	mkdir bin etc run
	mkdir -m 1777 tmp
	cp /usr/bin/busybox bin/
	for applet in $(bin/busybox --list); do
		[[ -e bin/$applet ]] || ln -s busybox "bin/$applet"
	done
	cp /etc/passwd /etc/group etc/
}

add_program() {
	{ echo "$1"; ldd "$1" | grep -o '/[^ ]*'; } | xargs cp --dereference --parents --target-directory=.
}

import_image() { # NAME COMMAND
	tar --create . | docker import --change "CMD $2" - "$1"
}

start_image
import_image busybox:local '["sh"]'

start_image
add_program /usr/sbin/nginx
cp --recursive --dereference --parents /etc/nginx /var/www .
rm -f etc/nginx/modules-enabled/*
mkdir -p var/log/nginx var/lib/nginx
import_image nginx:local '["nginx", "-g", "daemon off;"]'

start_image
for program in /usr/sbin/squid /usr/lib/squid/{log_file_daemon,unlinkd}; do add_program "$program"; done
cp --archive --parents /etc/squid /usr/share/squid /usr/share/squid-langpack .
install -d -o proxy -g proxy var/log/squid var/spool/squid
import_image squid:local '["squid", "-N"]'

ufw --force enable

# Debian's timers would start work in the middle of a test, and the rest only slows the boot.
systemctl disable ssh.service nginx.service squid.service postgresql.service docker-registry.service
systemctl mask apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer e2scrub_all.timer fstrim.timer logrotate.timer \
	systemd-modules-load.service modprobe@.service console-getty.service e2scrub_reap.service systemd-logind.service \
	systemd-remount-fs.service systemd-tmpfiles-setup-dev{,-early}.service sys-kernel-{debug,tracing}.mount dev-hugepages.mount
# The generators find nothing to do here, at every daemon-reload.
mkdir -p /etc/systemd/system-generators
for generator in /usr/lib/systemd/system-generators/*; do
	ln -s /dev/null "/etc/systemd/system-generators/${generator##*/}"
done
systemctl stop docker.socket docker.service containerd.service nginx.service postgresql.service docker-registry.service
journalctl --relinquish-var
rm -rf /var/log/journal/*
