package installer

import (
	"context"
	"errors"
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
				return s.giveUpStart(ctx, name, stored.Damage)
			case !locked && stored.State.Pending != nil && stored.State.Pending.StartsUnit:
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
	// A container that plain Compose has made starts as it is, so the gate must cover it first.
	if err := s.follow(ctx, stored, true); err != nil {
		return true, err
	}
	stored = stored.Store.Snapshot()
	running, err := release.Load(stored.Store, stored.Settled().CurrentGeneration().Release)
	if err != nil {
		return true, err
	}
	if running == nil {
		return true, s.giveUpStart(ctx, stored.Name(), rule.NoRelease.Refuse(stored.Name()+" has no release", "Run `sudo install-systemd` in its folder."))
	}
	seen := s.observer.Stack(ctx, stored.State, observe.Interest{Stack: stored.Name(), Release: running, Containers: true})
	host, err := s.observer.Records()
	if err != nil {
		return true, err
	}
	starting, err := plan.Start(running, host.Gate, seen)
	if err != nil {
		return true, err
	}
	if len(seen.MissingAddresses) > 0 && !starting.Findings.Blocks() {
		s.locks.releaseAll()
		err := release.Host{Store: stored.Store, Progress: s.options.Progress}.AwaitAddresses(ctx, running, release.AddressPatience)
		return err != nil, err
	}
	for _, difference := range starting.Drift {
		s.options.Progress(difference.Message)
	}
	err = s.apply(ctx, starting)
	if starting.Findings.Blocks() {
		err = errors.Join(finding.Refusal(starting.Findings), err)
	}
	return true, err
}

// StopStack is the stack unit's stop. It works whatever has become of the state.
func StopStack(ctx context.Context, name string) error {
	// After a crash, a question would wait for the next Docker, and that waits for this stop.
	if !docker.Running() {
		return nil
	}
	var manager systemd.Manager
	defer manager.Close()
	// The unit restarts along with Docker, and live-restore is there so that containers do not.
	if manager.AboutToRestart(ctx, "docker.service") && docker.New().LiveRestore(ctx) {
		return nil
	}
	store := storeOf(name)
	running, _ := release.Load(store, store.Snapshot().State.CurrentGeneration().Release) // With none, the containers stop in no order.
	return release.Host{Store: store, Docker: docker.New()}.Stop(ctx, running)
}
