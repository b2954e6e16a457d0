package testhost

import (
	"errors"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// onSpareThread runs work on a thread that ends with it, so work may change namespaces freely.
// Goroutines that work starts run elsewhere, in the machine's own namespaces.
func onSpareThread(work func() error) error {
	done := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == unix.Getpid() {
			// The main thread cannot end, and /proc/self describes it. Hold it, and use another.
			defer runtime.UnlockOSThread()
			done <- onSpareThread(work)
			return
		}
		err := errors.New("the function stopped its goroutine; return an error instead of calling Fatal")
		defer func() { done <- err }()
		err = work()
	}()
	return <-done
}

// join moves this thread into the namespaces of a namespace file or a pidfd. It fails once the
// file is closed or the process is gone, so it can never land in a stranger's namespaces.
func join(file *os.File, kinds int) error {
	return withDescriptor(file, func(fd int) error {
		return os.NewSyscallError("setns", unix.Setns(fd, kinds))
	})
}

func withDescriptor(file *os.File, use func(fd int) error) error {
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	var useErr error
	err = raw.Control(func(fd uintptr) { useErr = use(int(fd)) })
	return errors.Join(err, useErr)
}
