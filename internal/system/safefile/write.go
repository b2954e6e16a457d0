package safefile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

// Owner is a numeric user and group.
type Owner struct {
	UID int `json:"uid"`
	GID int `json:"gid"`
}

func (o Owner) String() string { return fmt.Sprintf("%d:%d", o.UID, o.GID) }

// Self is the owner of the files that this process creates.
func Self() Owner { return Owner{os.Geteuid(), os.Getegid()} }

// Write replaces path with data, owned by this process's user.
func Write(path string, data []byte, mode fs.FileMode) error {
	return WriteFrom(path, bytes.NewReader(data), mode, Self())
}

// WriteFrom replaces path with content. After a crash the file is the old one or the new one.
func WriteFrom(path string, content io.Reader, mode fs.FileMode, owner Owner) error {
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	return WriteIn(dir, filepath.Base(path), content, mode, owner)
}

// WriteIn is WriteFrom for a name in an open directory. A symlink of that name is replaced, not followed.
// Writers of one name must exclude each other.
func WriteIn(dir *os.File, name string, content io.Reader, mode fs.FileMode, owner Owner) error {
	if err := replace(dir, name, content, mode, owner); err != nil {
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathErr.Err
		}
		return &fs.PathError{Op: "write", Path: filepath.Join(dir.Name(), name), Err: err}
	}
	return nil
}

func replace(dir *os.File, name string, content io.Reader, mode fs.FileMode, owner Owner) error {
	at, draft := int(dir.Fd()), DraftName(name)
	_ = unix.Unlinkat(at, draft, 0)
	fd, err := unix.Openat(at, draft, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), strconv.Itoa(fd))
	err = fill(file, content, mode, owner)
	if closeErr := file.Close(); err == nil {
		err = closeErr
	}
	if err == nil {
		err = unix.Renameat(at, draft, at, name)
	}
	if err != nil {
		_ = unix.Unlinkat(at, draft, 0)
		return err
	}
	return dir.Sync()
}

func fill(file *os.File, content io.Reader, mode fs.FileMode, owner Owner) error {
	if _, err := io.Copy(file, content); err != nil {
		return err
	}
	if err := file.Chown(owner.UID, owner.GID); err != nil {
		return err
	}
	if err := file.Chmod(mode); err != nil {
		return err
	}
	return file.Sync()
}

// DraftName is where a file is written before it is renamed into place. The name is fixed,
// so that the next Write or Remove clears what a killed process left.
func DraftName(name string) string { return "." + name + ".switchgate-new" }

// Remove deletes path for good, along with any draft of it. A missing file is no error.
func Remove(path string) error {
	_ = os.Remove(filepath.Join(filepath.Dir(path), DraftName(filepath.Base(path))))
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := os.Remove(path); err != nil {
		return err
	}
	return SyncDir(filepath.Dir(path))
}

// SyncDir makes a directory's entries survive a power cut.
func SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}

// MakeDirs creates path and its missing parents with exactly mode, whatever the umask, so that they survive a power cut.
func MakeDirs(path string, mode fs.FileMode) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := MakeDirs(filepath.Dir(path), mode); err != nil {
		return err
	}
	if err := os.Mkdir(path, mode); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return errors.Join(os.Chmod(path, mode), SyncDir(filepath.Dir(path)))
}
