package entrypoint

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"switchgate/internal/agent/environ"
	"switchgate/internal/agent/workspace"
	"switchgate/internal/output/rule"
	"switchgate/internal/system/safefile"
)

const (
	uidKey = "OPENCODE_RUNTIME_UID"
	gidKey = "OPENCODE_RUNTIME_GID"
)

// becomeRuntimeUser leaves root, if the container started as root, after handing over the new volumes.
func becomeRuntimeUser(env environ.Variables, volumes []string) error {
	self := safefile.Self()
	uid, uidErr := runtimeID(env, uidKey, self.UID)
	gid, gidErr := runtimeID(env, gidKey, self.GID)
	runtime := safefile.Owner{UID: uid, GID: gid}
	if err := errors.Join(uidErr, gidErr); err != nil || runtime == self {
		return err
	}
	if self.UID != 0 {
		return rule.RuntimeUser.Refuse(fmt.Sprintf("the container runs as %s, but %s and %s say %s", self, uidKey, gidKey, runtime),
			"Make the service's `user:` agree with them.")
	}
	for _, path := range volumes {
		if err := adoptEmptyVolume(path, runtime); err != nil {
			return err
		}
	}
	// The syscall package changes every thread.
	if err := cmp.Or(syscall.Setgroups(nil), syscall.Setgid(gid), syscall.Setuid(uid)); err != nil {
		return rule.RuntimeUser.Refuse(fmt.Sprintf("cannot become %s: %v", runtime, err), "Set the service's `user:`, or add the capabilities SETUID and SETGID.")
	}
	return nil
}

func runtimeID(env environ.Variables, key string, current int) (int, error) {
	id, err := strconv.ParseUint(cmp.Or(env[key], strconv.Itoa(current)), 10, 31)
	if err != nil || id == 0 {
		return 0, rule.RuntimeUser.Refuse("OpenCode needs a non-root "+key+" from 1 to 2147483647", "Set it, or the service's `user:`, to the workspace's owner.")
	}
	return int(id), nil
}

// adoptEmptyVolume changes the owner of one directory, and only of a mount that Docker has just made:
// empty and root's. Anything else is left for the checks to refuse.
func adoptEmptyVolume(path string, runtime safefile.Owner) error {
	dir, err := safefile.Open(path, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return nil // absent, or already private to another user
	}
	defer dir.Close()
	var stat unix.Stat_t
	if err := unix.Fstat(int(dir.Fd()), &stat); err != nil {
		return err
	}
	if _, err := dir.Readdirnames(1); !errors.Is(err, io.EOF) || stat.Uid != 0 || !workspace.IsMountPoint(path) {
		return nil
	}
	if err := dir.Chown(runtime.UID, runtime.GID); err != nil {
		return rule.RuntimeUser.Refuse(fmt.Sprintf("cannot hand a new volume to %s: %v", runtime, err), "Add the capability CHOWN.")
	}
	return nil
}
