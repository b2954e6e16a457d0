// Package safefile reads and writes files so that a crash leaves them whole and a symlink redirects nothing.
package safefile

import (
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// Open opens path and fails with unix.ELOOP if any part of it is a symlink.
// It never blocks on a FIFO. Pass unix.O_DIRECTORY or unix.O_PATH in flags as needed.
func Open(path string, flags int) (*os.File, error) {
	return openAt(unix.AT_FDCWD, path, path, flags, 0)
}

// OpenIn is Open for a relative path that may not leave dir.
func OpenIn(dir *os.File, path string, flags int) (*os.File, error) {
	return openAt(int(dir.Fd()), path, dir.Name()+"/"+path, flags, unix.RESOLVE_BENEATH)
}

func openAt(dir int, path, name string, flags int, resolve uint64) (*os.File, error) {
	if flags&unix.O_PATH == 0 {
		flags |= unix.O_NONBLOCK | unix.O_NOCTTY
	}
	how := unix.OpenHow{Flags: uint64(flags | unix.O_CLOEXEC), Resolve: resolve | unix.RESOLVE_NO_SYMLINKS}
	for {
		fd, err := unix.Openat2(dir, path, &how)
		switch err {
		case nil:
			return os.NewFile(uintptr(fd), name), nil
		case unix.EINTR:
		default:
			return nil, &fs.PathError{Op: "open", Path: name, Err: err}
		}
	}
}
