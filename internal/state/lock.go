package state

import (
	"context"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Mutex is a lock between processes. Closing the file that it returns releases it.
type Mutex string

// HostMutex covers what stacks share: the guard, the units, UFW's files and the address space. It is never held for long.
const HostMutex Mutex = "/run/switchgate.lock"

// Mutex is held for the whole of a run on the stack. Nobody waits for it while holding HostMutex.
func (s Store) Mutex() Mutex { return Mutex("/run/switchgate-" + s.Stack + ".lock") }

// TryLock returns nil if another run has the lock.
func (m Mutex) TryLock() (*os.File, error) {
	file, err := os.OpenFile(string(m), os.O_RDWR|os.O_CREATE, 0o600)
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

// Lock waits for the lock, and calls waiting once if that takes a noticeable time.
func (m Mutex) Lock(ctx context.Context, waiting func()) (*os.File, error) {
	for tries := 0; ; tries++ {
		if file, err := m.TryLock(); file != nil || err != nil {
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
