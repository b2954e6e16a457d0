package installer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"switchgate/internal/output/finding"
	"switchgate/internal/output/rule"
	"switchgate/internal/pipeline/observe"
	"switchgate/internal/pipeline/plan"
	"switchgate/internal/release"
	"switchgate/internal/state"
	"switchgate/internal/system/docker"
	"switchgate/internal/system/systemd"
	"switchgate/templates"
)

// recoveryPatience is how long a stack's unit lets recovery go first.
const recoveryPatience = 2 * time.Minute

// BeforeDocker makes sure that every stack has a gate, if only a closed one, before Docker's restart policies can start it.
func BeforeDocker(ctx context.Context, options Options) error {
	_, err := inSession(options, func(s *session) error {
		host, err := s.observer.Records()
		if err != nil {
			return err
		}
		for _, stack := range host.Stacks {
			if stack.Damage != nil && stack.FallbackDamage == nil {
				s.options.Progress(fmt.Sprintf("%s is closed to everyone, because %v", stack.Name(), stack.Damage))
			}
		}
		loading, refusal := plan.BeforeDocker(host, observe.LostStacks())
		return errors.Join(s.apply(ctx, loading), refusal)
	})
	return err
}

// StartStack is the stack unit's start: it verifies the gate and the bind mounts, and starts the stored release.
func StartStack(ctx context.Context, name string, options Options) error {
	_, err := inSession(options, func(s *session) error {
		store, recoveryAsked := storeOf(name), false
		for began := time.Now(); ; {
			locked, err := s.locks.tryStack(store)
			if err != nil {
				return err
			}
			switch stored := store.Snapshot(); {
			case stored.Damage != nil:
				return stored.Damage
			case !locked && stored.State.Pending != nil && stored.State.Deploying:
				return nil // The run that holds the lock is deploying this stack, behind a gate that it has verified.
			case locked && (!stored.Unfinished() || time.Since(began) > recoveryPatience):
				if done, err := s.start(ctx, stored); done {
					return err
				}
			case locked && !recoveryAsked:
				recoveryAsked = true
				if err := s.observer.Systemd.Trigger(ctx, templates.RecoverUnit); err != nil {
					return err
				}
			}
			s.locks.releaseAll()
			select {
			case <-ctx.Done():
				return context.Cause(ctx)
			case <-time.After(50 * time.Millisecond):
			}
		}
	})
	return err
}

// start is not done if it gave up the lock to wait, since anything may have changed meanwhile.
func (s *session) start(ctx context.Context, stored state.Snapshot) (done bool, err error) {
	running, err := release.Load(stored.Store, stored.Settled().CurrentGeneration().Release)
	if err != nil {
		return true, err
	}
	if running == nil {
		return true, rule.NoRelease.Refuse(stored.Name()+" has no release", "Run `sudo install-systemd` in its folder.")
	}
	seen := s.observer.Stack(ctx, stored.State, observe.Interest{Stack: stored.Name(), Release: running, Containers: true})
	host, err := s.observer.Records()
	if err != nil {
		return true, err
	}
	starting, err := plan.Start(running, host.Gate, seen)
	switch {
	case err != nil:
		return true, err
	case starting.Findings.Blocks():
		return true, errors.Join(finding.Refusal(starting.Findings), s.apply(ctx, starting))
	case len(seen.MissingAddresses) > 0:
		s.locks.releaseAll()
		err := release.Host{Store: stored.Store, Progress: s.options.Progress}.AwaitAddresses(ctx, running, release.AddressPatience)
		return err != nil, err
	}
	return true, s.apply(ctx, starting)
}

// StopStack is the stack unit's stop. It needs no state, so that it works whatever has become of that.
func StopStack(ctx context.Context, name string) error {
	var manager systemd.Manager
	defer manager.Close()
	// The unit restarts along with Docker, and live-restore is there so that containers do not.
	if manager.AboutToRestart(ctx, "docker.service") && docker.New().LiveRestore(ctx) {
		return nil
	}
	return release.Host{Store: storeOf(name)}.Stop(ctx)
}
