package state

import (
	"context"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// lockPath is one lock for the host, since stacks share UFW's files, the guard and the address space.
const lockPath = "/run/switchgate.lock"

// TryLock returns the host's lock, or nil if another run has it. Closing the file releases it.
func TryLock() (*os.File, error) {
	file, err := os.OpenFile(lockPath, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		file.Close()
		if errors.Is(err, unix.EWOULDBLOCK) {
			return nil, nil
		}
		return nil, err
	}
	return file, nil
}

// Lock waits for the host's lock, and calls waiting once if that takes a noticeable time.
func Lock(ctx context.Context, waiting func()) (*os.File, error) {
	for tries := 0; ; tries++ {
		if file, err := TryLock(); file != nil || err != nil {
			return file, err
		}
		if tries == 50 {
			waiting()
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(10 * time.Millisecond):
		}
	}
}
