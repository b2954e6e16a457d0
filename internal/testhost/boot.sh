# usage: sh boot.sh NAME LAYERS CGROUP...
# Runs in the host's scratch directory, as the first process of new PID, mount and network
# namespaces. So no mount is visible outside, and the whole server dies with this process.
set -eu
name=$1 layers=$2
shift 2

for cgroup; do
	mkdir -p "$cgroup"
	echo 0 >"$cgroup/cgroup.procs"
done

mount -t proc proc /proc
# nspawn keeps locks and sockets in /run, and a power cut would leave them there.
mount -t tmpfs tmpfs /run
mkdir -p upper work root docker containerd
mount -t overlay overlay -o "lowerdir=$layers,upperdir=$PWD/upper,workdir=$PWD/work,index=off" root

export SYSTEMD_NSPAWN_UNIFIED_HIERARCHY=1 SYSTEMD_NSPAWN_API_VFS_WRITABLE=network SYSTEMD_SECCOMP=0
# Docker's own overlays cannot sit on an overlay, hence the two binds.
exec systemd-nspawn --boot --directory="$PWD/root" --machine="$name" --hostname=server \
	--register=no --keep-unit --capability=all --console=pipe \
	--network-namespace-path=/proc/self/ns/net \
	--bind="$PWD/docker:/var/lib/docker" --bind="$PWD/containerd:/var/lib/containerd" \
	--resolv-conf=off --timezone=off --link-journal=no
