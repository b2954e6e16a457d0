package workspace

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"switchgate/internal/output/printable"
	"switchgate/internal/system/safefile"
)

// CheckDirectory says why path is not a safe directory: one that exists, is absolute and canonical with
// no symlink on the way, belongs to owner, gives owner rwx, and lets neither group nor others write.
// It needs no permission on the directory itself.
func CheckDirectory(path string, owner safefile.Owner) Problems {
	if !filepath.IsAbs(path) || filepath.Clean(path) != path {
		return Problems{{NotCanonical, path, "is not an absolute, canonical path", "Use the real path, as `realpath` prints it."}}
	}
	dir, err := safefile.Open(path, unix.O_PATH|unix.O_DIRECTORY)
	if err != nil {
		return unopened(path, err)
	}
	defer dir.Close()
	return checkAccess(dir, owner, access{needed: 0o700, banned: 0o022, chmod: "u+rwx,go-w"})
}

// access is the permission bits that a file must and must not have, and the chmod that gives them.
type access struct {
	needed, banned uint32
	chmod          string
}

func checkAccess(file *os.File, owner safefile.Owner, want access) Problems {
	path := file.Name()
	var stat unix.Stat_t
	if err := unix.Fstat(int(file.Fd()), &stat); err != nil {
		return unopened(path, err)
	}
	var problems Problems
	if actual := (safefile.Owner{UID: int(stat.Uid), GID: int(stat.Gid)}); actual != owner {
		problems = append(problems, Problem{
			WrongOwner, path, fmt.Sprintf("is owned by %s, not by the runtime user %s", actual, owner),
			fmt.Sprintf("Correct the runtime IDs, or run `chown %s` on it on the host.", owner),
		})
	}
	if stat.Mode&want.needed != want.needed || stat.Mode&want.banned != 0 {
		problems = append(problems, Problem{
			WrongMode, path, fmt.Sprintf("has the unsafe mode %04o", stat.Mode&0o7777),
			fmt.Sprintf("Run `chmod %s` on it on the host.", want.chmod),
		})
	}
	return problems
}

// CheckDedicated says why path cannot be given over to an agent: it is the root or a top-level system
// directory, or it equals, holds or lies in one of others. All paths must be absolute and canonical.
func CheckDedicated(path string, others ...string) Problems {
	const fix = "Use a directory of its own, such as one below /srv."
	system := strings.Fields("/ /bin /boot /dev /etc /home /lib /media /mnt /opt /proc /root /run /sbin /srv /sys /tmp /usr /var")
	if slices.Contains(system, path) {
		return Problems{{NotDedicated, path, "is a system directory", fix}}
	}
	var problems Problems
	for _, other := range others {
		if within(path, other) || within(other, path) {
			problems = append(problems, Problem{NotDedicated, path, "overlaps " + printable.Text(other), fix})
		}
	}
	return problems
}

// within reports whether path is dir or lies below it.
func within(path, dir string) bool {
	return path == dir || strings.HasPrefix(path, strings.TrimSuffix(dir, "/")+"/")
}

// IsMountPoint reports whether something is mounted at path, a bind mount included.
func IsMountPoint(path string) bool {
	var stat unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW, 0, &stat)
	return err == nil && stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
}
