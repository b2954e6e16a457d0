package testhost

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

const allNamespaces = unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWPID |
	unix.CLONE_NEWUTS | unix.CLONE_NEWIPC | unix.CLONE_NEWCGROUP

// Inside runs work as root on the server: paths, sockets and new processes are the server's.
// As with Network.Do, that does not hold for goroutines that work starts.
func (m *machine) Inside(work func() error) error {
	b, err := m.running()
	if err != nil {
		return err
	}
	return onSpareThread(func() error {
		// A thread cannot change its mount namespace while it shares its root with the others.
		if err := unix.Unshare(unix.CLONE_FS); err != nil {
			return os.NewSyscallError("unshare", err)
		}
		unix.Umask(0o022)
		if err := join(b.init, allNamespaces); err != nil {
			return err
		}
		return work()
	})
}

// ReadFile returns the contents of a file on the server.
func (h *Host) ReadFile(path string) string {
	h.t.Helper()
	var content []byte
	h.check("read a file", h.Inside(func() (err error) {
		content, err = os.ReadFile(path)
		return err
	}))
	return string(content)
}

// WriteFile writes a file on the server, with exactly this mode, and creates missing directories.
// An existing file keeps its owner.
func (h *Host) WriteFile(path, content string, mode fs.FileMode) {
	h.t.Helper()
	h.check("write a file", h.Inside(func() error {
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		// A process forked while the file is open would make running the file fail with ETXTBSY.
		syscall.ForkLock.RLock()
		defer syscall.ForkLock.RUnlock()
		if err := os.WriteFile(path, []byte(content), mode); err != nil {
			return err
		}
		return os.Chmod(path, mode)
	}))
}

// Exists reports whether a path exists on the server. It does not follow a final symlink.
func (h *Host) Exists(path string) bool {
	h.t.Helper()
	err := h.Inside(func() error {
		_, err := os.Lstat(path)
		return err
	})
	if os.IsNotExist(err) {
		return false
	}
	h.check("look for a file", err)
	return true
}

// CopyIn copies the contents of a directory of this machine into one on the server, which it
// creates. The copies belong to root, anyone may read them, and they overwrite nothing.
func (h *Host) CopyIn(source, destination string) {
	h.t.Helper()
	root, err := os.OpenRoot(source) // a descriptor still works in the server's mount namespace
	h.check("copy a directory", err)
	defer root.Close()
	h.check("copy a directory", h.Inside(func() error { return os.CopyFS(destination, root.FS()) }))
}
