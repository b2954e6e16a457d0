package installer

import (
	"context"
	"errors"
	"os"

	"switchgate/internal/state"
)

// locks is what a run holds. A stack's lock comes first and lasts for the run. The host's is never held while Docker works.
type locks struct {
	stack, host *os.File
	// waiting is called when a lock is not free at once.
	waiting func()
}

func (l *locks) takeStack(ctx context.Context, store state.Store) (err error) {
	l.releaseAll()
	l.stack, err = store.Mutex().Lock(ctx, l.waiting)
	return err
}

// tryStack reports whether it got the lock.
func (l *locks) tryStack(store state.Store) (bool, error) {
	l.releaseAll()
	var err error
	l.stack, err = store.Mutex().TryLock()
	return l.stack != nil, err
}

func (l *locks) takeHost(ctx context.Context) (err error) {
	if l.host == nil {
		l.host, err = state.HostMutex.Lock(ctx, l.waiting)
	}
	return err
}

func (l *locks) releaseHost() {
	if l.host != nil {
		l.host.Close()
		l.host = nil
	}
}

func (l *locks) releaseAll() {
	l.releaseHost()
	if l.stack != nil {
		l.stack.Close()
		l.stack = nil
	}
}

// aside runs slow work without the host's lock, so that one stack's deployment holds up no other stack.
func (l *locks) aside(ctx context.Context, work func(context.Context) error) error {
	if l.host == nil {
		return work(ctx)
	}
	l.releaseHost()
	err := work(ctx)
	return errors.Join(err, l.takeHost(context.WithoutCancel(ctx)))
}
