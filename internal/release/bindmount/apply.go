package bindmount

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"switchgate/internal/output/finding"
	"switchgate/internal/output/printable"
	"switchgate/internal/system/safefile"
)

// Apply meets the need. It decides again on the open descriptor, so a path swapped since Inspect gains nothing.
func (d Dir) Apply() error {
	if _, findings := d.Inspect(); findings.Blocks() {
		return finding.Refusal(findings)
	}
	if isFile(d.Path) {
		return nil
	}
	dir, err := openOrCreate(d.Path, 0o700)
	if err != nil {
		return err
	}
	defer dir.Close()
	need, findings := d.inspectOpen(dir)
	if findings.Blocks() {
		return finding.Refusal(findings)
	}
	if !need.Any() {
		return nil
	}
	return errors.Join(dir.Chown(d.Owner.UID, d.Owner.GID), dir.Sync())
}

func openOrCreate(path string, mode uint32) (*os.File, error) {
	dir, err := safefile.Open(path, unix.O_RDONLY|unix.O_DIRECTORY)
	if !errors.Is(err, fs.ErrNotExist) {
		return dir, err
	}
	parent, err := openOrCreate(filepath.Dir(path), 0o755)
	if err != nil {
		return nil, err
	}
	defer parent.Close()
	if err := unix.Mkdirat(int(parent.Fd()), filepath.Base(path), mode); err != nil {
		return nil, fmt.Errorf("create %s: %w", printable.Path(path), err)
	}
	if err := parent.Sync(); err != nil {
		return nil, err
	}
	return safefile.OpenIn(parent, filepath.Base(path), unix.O_RDONLY|unix.O_DIRECTORY)
}

// Undo reverses Apply as far as it can without touching data: a directory that holds anything stays.
func (n Need) Undo() error {
	if n.Missing == 0 {
		return n.restoreOwner()
	}
	path := n.Path
	for range n.Missing {
		if parent, err := safefile.Open(filepath.Dir(path), unix.O_PATH|unix.O_DIRECTORY); err == nil {
			_ = unix.Unlinkat(int(parent.Fd()), filepath.Base(path), unix.AT_REMOVEDIR) // fails when not empty
			parent.Close()
		}
		path = filepath.Dir(path)
	}
	return nil
}

func (n Need) restoreOwner() error {
	dir, err := safefile.Open(n.Path, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return nil //nolint:nilerr // gone or swapped: no longer the directory that we changed
	}
	defer dir.Close()
	var stat unix.Stat_t
	if err := unix.Fstat(int(dir.Fd()), &stat); err != nil || int(stat.Uid) != n.To.UID {
		return err
	}
	return dir.Chown(n.From.UID, n.From.GID)
}
