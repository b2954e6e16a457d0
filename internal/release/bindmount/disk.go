package bindmount

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"switchgate/internal/output/printable"
	"switchgate/internal/output/rule"
)

// Volatile reports whether a boot empties the place. Nothing there is data, so Docker may make it anew.
func Volatile(path string) bool {
	return slices.ContainsFunc([]string{"/run", "/var/run", "/var/lock", "/tmp", "/dev", "/proc", "/sys"}, func(top string) bool {
		return strings.HasPrefix(path+"/", top+"/")
	})
}

// Missing says why the source is not there as it was installed, or is nil.
func (s Source) Missing() error {
	_, err := os.Stat(s.Path)
	switch path := printable.Path(s.Path); {
	case Volatile(s.Path):
		return nil
	case s.Disk != "" && !isMountPoint(s.Disk):
		return rule.DataMissing.Refuse(fmt.Sprintf("%s was on the file system at %s, which is not mounted", path, printable.Path(s.Disk)),
			"Mount it. If the data has moved for good, run: sudo install-systemd --force")
	case err != nil:
		return rule.DataMissing.Refuse(path+", which the stack mounts, has gone missing",
			"Mount its disk, or restore it under another name and then rename it, since the service starts once it is there. To start afresh without it, run: sudo install-systemd --force")
	}
	return nil
}

// diskOf goes by the nearest part of the path that exists.
func diskOf(path string) string {
	for ; path != "/" && !Volatile(path); path = filepath.Dir(path) {
		resolved, err := filepath.EvalSymlinks(path)
		switch {
		case err != nil:
		case resolved != path:
			return diskOf(resolved)
		case isMountPoint(path):
			return path
		}
	}
	return ""
}

func isMountPoint(path string) bool {
	var stat unix.Statx_t
	return unix.Statx(unix.AT_FDCWD, path, 0, 0, &stat) == nil && stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
}
