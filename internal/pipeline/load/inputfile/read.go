// Package inputfile reads the files that a user hands us, and says who else could change them.
package inputfile

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"
)

// Why Read refuses a file that exists.
var (
	ErrNotRegular = errors.New("not a regular file")
	ErrTooLarge   = errors.New("too large")
	ErrSymlink    = errors.New("a symlink")
)

// Read returns a regular file of at most limit bytes. It opens no device and waits for no FIFO.
func Read(path string, limit int) ([]byte, error) {
	data, _, err := read(path, limit, os.Stat, 0)
	return data, err
}

// ReadDirect is Read for a file that may not be a symlink. The FileInfo is that of the bytes returned.
func ReadDirect(path string, limit int) ([]byte, fs.FileInfo, error) {
	return read(path, limit, os.Lstat, syscall.O_NOFOLLOW)
}

func read(path string, limit int, stat func(string) (fs.FileInfo, error), flags int) ([]byte, fs.FileInfo, error) {
	info, err := stat(path)
	if err == nil {
		err = acceptable(info, limit)
	}
	if err != nil {
		return nil, nil, err
	}
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY|flags, 0)
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	// The name may have been given to another file since the first look.
	info, err = file.Stat()
	if err == nil {
		err = acceptable(info, limit)
	}
	if err != nil {
		return nil, nil, err
	}
	data := bytes.NewBuffer(make([]byte, 0, info.Size()+bytes.MinRead))
	if _, err := data.ReadFrom(io.LimitReader(file, int64(limit)+1)); err != nil {
		return nil, nil, err
	}
	if data.Len() > limit {
		return nil, nil, ErrTooLarge
	}
	return data.Bytes(), info, nil
}

func acceptable(info fs.FileInfo, limit int) error {
	switch {
	case info.Mode()&fs.ModeSymlink != 0:
		return ErrSymlink
	case !info.Mode().IsRegular():
		return ErrNotRegular
	case info.Size() > int64(limit):
		return ErrTooLarge
	}
	return nil
}

// Explain words an error of Read as the end of a sentence about the file, and gives the fix.
func Explain(err error) (predicate, fix string) {
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		return "does not exist", "Create the file, or correct the path."
	case errors.Is(err, fs.ErrPermission):
		return "cannot be read by this user", "Run the command as the file's owner, or with sudo."
	case errors.Is(err, ErrSymlink):
		return "is a symlink", "Replace the link with the file itself, or name the file itself."
	case errors.Is(err, ErrNotRegular):
		return "is not a regular file", "Name a regular file, not a directory, pipe or device."
	}
	reason := "an unknown error"
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		reason = errno.Error()
	}
	return "cannot be read: " + reason, "Check the path and the file system."
}
