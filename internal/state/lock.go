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

const (
	// HostMutex covers what stacks share: the units, UFW's files and the address space. Nobody waits for Docker while holding it.
	HostMutex Mutex = "/run/switchgate.lock"
	// ProbeMutex covers the link that smoke sends its probes over.
	ProbeMutex Mutex = "/run/switchgate.probe.lock"
	// GateMutex covers one load of the gate by a process other than the guard.
	GateMutex Mutex = "/run/switchgate.gate.lock"
	// NotesMutex covers one update of what a stack has run, and of its anonymous volumes.
	NotesMutex Mutex = "/run/switchgate.notes.lock"
	// WatcherMutex is held by the watcher for as long as it misses no container's start.
	WatcherMutex Mutex = "/run/switchgate.watcher.lock"
)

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

// Busy reports whether a run has the lock now. It works on a read-only view of /run, which is what the guard has.
func (m Mutex) Busy() bool {
	file, err := os.Open(string(m))
	if err != nil {
		return false
	}
	defer file.Close()
	return unix.Flock(int(file.Fd()), unix.LOCK_SH|unix.LOCK_NB) != nil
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
