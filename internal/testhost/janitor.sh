# usage: sh janitor.sh DIRECTORY CGROUP...
# Waits until standard input closes, which it does however the host's owner ends. Then removes the
# cgroups, and the directory unless that argument is empty.
trap '' HUP INT TERM
cat >/dev/null
directory=$1
shift

# A cgroup is busy until the kernel has finished killing the server.
for cgroup; do
	tries=600
	while [ -d "$cgroup" ] && ! find "$cgroup" -depth -type d -exec rmdir {} + 2>/dev/null; do
		tries=$((tries - 1))
		if [ "$tries" = 0 ]; then
			echo "$cgroup is still in use" >&2
			exit 1
		fi
		sleep 0.05
	done
done

[ -z "$directory" ] || rm -rf --one-file-system "$directory"
