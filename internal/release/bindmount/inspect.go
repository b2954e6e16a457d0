package bindmount

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"switchgate/internal/output/finding"
	"switchgate/internal/output/printable"
	"switchgate/internal/output/rule"
	"switchgate/internal/system/safefile"
	"switchgate/internal/system/syspath"
)

// Need is what must be done to a Dir, and all that is needed to undo it. The zero value is nothing.
type Need struct {
	Path string         `json:"path"`
	To   safefile.Owner `json:"to"`
	// Missing is how many of the path's last components do not exist. With none, the owner changes from From.
	Missing int            `json:"missing,omitempty"`
	From    safefile.Owner `json:"from"`
}

// Any reports whether there is something to do.
func (n Need) Any() bool { return n.Path != "" }

func (n Need) String() string {
	if n.Missing > 0 {
		return fmt.Sprintf("create %s for %s", printable.Path(n.Path), n.To)
	}
	return fmt.Sprintf("give %s to %s", printable.Path(n.Path), n.To)
}

// Inspect returns what the directory needs, with a warning for that and an error for what is refused.
func (d Dir) Inspect() (Need, finding.List) {
	dir, err := safefile.Open(d.Path, unix.O_RDONLY|unix.O_DIRECTORY)
	if err == nil {
		defer dir.Close()
	}
	switch {
	case errors.Is(err, unix.ENOTDIR) && isFile(d.Path):
		return Need{}, nil // a file, socket or device is mounted as it is
	case syspath.Reserved(d.Path):
		return Need{}, finding.List{d.problem(rule.BindSystemDirectory, "is a system directory or a home",
			"Mount a directory that only this stack uses, such as one under /srv, or add `:ro`.")}
	case errors.Is(err, unix.ELOOP):
		return Need{}, finding.List{d.problem(rule.BindSymlink, "has a symlink in its path",
			"Write the real path in the Compose file; `realpath -m "+printable.Path(d.Path)+"` prints it.")}
	case errors.Is(err, fs.ErrNotExist):
		return Need{Path: d.Path, To: d.Owner, Missing: missingComponents(d.Path)},
			finding.List{d.problem(rule.BindMissing, "does not exist", "install-systemd creates it for "+d.Owner.String()+".")}
	case errors.Is(err, fs.ErrPermission):
		return Need{}, finding.List{d.problem(rule.Unchecked, "cannot be read by this user, so it is unchecked", "Run the check with sudo.")}
	case err != nil:
		return Need{}, finding.List{d.unreadable(err)}
	}
	return d.inspectOpen(dir)
}

func (d Dir) inspectOpen(dir *os.File) (Need, finding.List) {
	var stat unix.Stat_t
	if err := unix.Fstat(int(dir.Fd()), &stat); err != nil {
		return Need{}, finding.List{d.unreadable(err)}
	}
	var refusals finding.List
	if stat.Mode&0o022 != 0 || stat.Mode&0o700 != 0o700 {
		refusals = append(refusals, d.problem(rule.BindMode, fmt.Sprintf("has the unsafe mode %04o", stat.Mode&0o7777),
			"Run: sudo chmod u+rwx,go-w "+printable.Path(d.Path)))
	}
	owner := safefile.Owner{UID: int(stat.Uid), GID: int(stat.Gid)}
	if owner == d.Owner {
		return Need{}, refusals
	}
	if foreign, err := holdsForeignEntry(dir, d.Owner.UID); err != nil {
		refusals = append(refusals, d.unreadable(err))
	} else if foreign {
		refusals = append(refusals, d.problem(rule.BindContents,
			fmt.Sprintf("belongs to %s and holds files that do not belong to %d", owner, d.Owner.UID),
			fmt.Sprintf("If all of it is this service's data, run: sudo chown -hR %s %s", d.Owner, printable.Path(d.Path))))
	}
	if len(refusals) > 0 {
		return Need{}, refusals
	}
	return Need{Path: d.Path, From: owner, To: d.Owner}, finding.List{d.problem(rule.BindOwner,
		"belongs to "+owner.String(), "install-systemd gives this one directory to "+d.Owner.String()+".")}
}

func (d Dir) unreadable(err error) finding.Finding {
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		err = errno
	}
	return d.problem(rule.BindUnreadable, "cannot be opened: "+err.Error(), "Make the path a plain directory, or correct it in the Compose file.")
}

func holdsForeignEntry(dir *os.File, uid int) (bool, error) {
	for {
		names, err := dir.Readdirnames(1024)
		if errors.Is(err, io.EOF) {
			return false, nil
		} else if err != nil {
			return false, err
		}
		for _, name := range names {
			var stat unix.Stat_t
			// A file system's own lost+found is nobody's data.
			if name != "lost+found" && unix.Fstatat(int(dir.Fd()), name, &stat, unix.AT_SYMLINK_NOFOLLOW) == nil && int(stat.Uid) != uid {
				return true, nil
			}
		}
	}
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir()
}

func missingComponents(path string) int {
	missing := 0
	for ; path != "/"; path = filepath.Dir(path) {
		if _, err := os.Lstat(path); err == nil {
			break
		}
		missing++
	}
	return missing
}
