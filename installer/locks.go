package installer

import (
	"context"
	"errors"
	"os"

	"switchgate/internal/output/finding"
	"switchgate/internal/state"
)

// exclusively runs work under the host's lock, once every interrupted or unconfirmed change is dealt with.
func exclusively(ctx context.Context, options Options, work func(*session) error) (*Result, error) {
	s, err := newSession(options)
	defer s.close()
	if err == nil {
		err = s.lockHost(ctx)
	}
	if err != nil {
		return s.result, err
	}
	s.tolerateRecovery(s.recoverAll(ctx))
	s.guard.Close()
	s.guard.Recover = true
	s.readFilterAhead(ctx)
	return s.result, work(s)
}

// tolerateRecovery goes on after a failed recovery, which must not stop anyone from closing a port.
func (s *session) tolerateRecovery(err error) {
	for _, f := range finding.Of(err) {
		s.warn(f.Rule, "while recovering from an earlier run: "+f.Message, f.Fix)
	}
}

func (s *session) sayWaiting() { s.Progress("waiting for another switchgate run to finish") }

func (s *session) lockHost(ctx context.Context) (err error) {
	s.hostLock, err = state.HostMutex.Lock(ctx, s.sayWaiting)
	return err
}

func unlock(lock **os.File) {
	if *lock != nil {
		(*lock).Close()
		*lock = nil
	}
}

// aside runs slow work without the host's lock, so that one stack's deployment holds up no other's revocation or deadline.
func (s *session) aside(ctx context.Context, work func(context.Context) error) error {
	if s.hostLock == nil {
		return work(ctx)
	}
	unlock(&s.hostLock)
	s.readAhead = nil
	return errors.Join(work(ctx), s.lockHost(context.WithoutCancel(ctx)))
}

// slow makes a step of such work.
func (s *session) slow(work func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error { return s.aside(ctx, work) }
}

// take opens a stack under its lock. The run that had the lock may have died, so it recovers first.
func (s *session) take(ctx context.Context, name string) (*stack, error) {
	taken, err := s.open(name)
	if !state.ValidName(name) {
		return taken, err
	}
	mutex := taken.store.Mutex()
	if s.stackLock, err = mutex.TryLock(); s.stackLock == nil && err == nil {
		err = s.aside(ctx, func(ctx context.Context) (err error) {
			s.stackLock, err = mutex.Lock(ctx, s.sayWaiting)
			return err
		})
	}
	if err != nil {
		return nil, err
	}
	s.tolerateRecovery(s.recover(ctx, name))
	return s.open(name)
}
