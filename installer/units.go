package installer

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"switchgate/internal/gate/guard"
	"switchgate/internal/output/finding"
	"switchgate/internal/release"
	"switchgate/internal/state"
	"switchgate/internal/system/docker"
	"switchgate/internal/system/systemd"
	"switchgate/nft"
	"switchgate/templates"
)

// recoveryPatience is how long a stack's unit lets recovery go first.
const recoveryPatience = 2 * time.Minute

// BeforeDocker makes sure that every stack has a gate, if only a closed one, before Docker's restart policies can start it.
func BeforeDocker(options Options) error {
	s, err := newSession(options)
	defer s.close()
	if err != nil {
		return err
	}
	var failures []error
	for _, name := range state.Host.Stacks() {
		if err := s.ensureLoaded(name); err != nil {
			failures = append(failures, finding.Refuse("gate-inactive",
				fmt.Sprintf("Docker is held back, because it would start %s open to everyone: %v", name, err),
				fmt.Sprintf("In that stack's folder, run `sudo install-web-gate --force`, `sudo systemctl reset-failed docker`, `sudo systemctl start docker` and `sudo install-systemd`. "+
					"To start Docker with no gate, begin with `sudo switchgate uninstall --force --stack %s` instead, and leave out the last step.", name)))
		}
	}
	for _, unit := range unitsWithoutState() {
		failures = append(failures, finding.Refuse("gate-inactive",
			fmt.Sprintf("Docker is held back, because %s is installed and all record of its gate is gone", filepath.Base(unit)),
			fmt.Sprintf("In that stack's folder, run `sudo install-web-gate`. To start it with no gate, delete %s. Then run: sudo systemctl reset-failed docker docker.socket; sudo systemctl start docker", unit)))
	}
	return errors.Join(failures...)
}

// unitsWithoutState finds the stacks whose state and closed fallback have both been deleted. Their containers remain.
func unitsWithoutState() []string {
	units, _ := filepath.Glob(filepath.Join(systemd.UnitDir, templates.StackUnit("*")))
	return slices.DeleteFunc(units, func(unit string) bool {
		// A unit that an uninstall left, because it was edited, has lost the link that starts it with Docker.
		_, err := os.Lstat(filepath.Join(systemd.UnitDir, "docker.service.wants", filepath.Base(unit)))
		return err != nil || slices.ContainsFunc(state.Host.Stacks(), func(name string) bool { return templates.StackUnit(name) == filepath.Base(unit) })
	})
}

func (s *session) ensureLoaded(name string) error {
	// The guard alone can write a held table, and may be enforcing an installer's newer gate.
	if held, err := s.nft.Read(nft.HeldName(name)); err == nil && held.Guards() {
		return nil
	}
	gate, damage, err := guard.Stored(name)
	if err != nil {
		return err
	} else if damage != nil {
		s.Progress(fmt.Sprintf("%s is closed to everyone, because %v", name, damage))
	}
	direct := guard.Enforcer{Conn: s.nft}
	direct.Set(gate)
	_, err = direct.Tables(name)
	return err
}

// StartStack is the stack unit's start: it verifies the gate and the bind mounts, and starts the stored release.
func StartStack(ctx context.Context, name string, options Options) error {
	s, err := newSession(options)
	defer s.close()
	for start, recoveryAsked := time.Now(), false; err == nil; {
		var stack *stack
		if s.stackLock, err = (state.Store{Stack: name}).Mutex().TryLock(); err == nil {
			stack, err = s.open(name)
		}
		switch {
		case err != nil:
			return err
		case s.stackLock == nil && stack.state.Pending != nil && stack.state.Deploying:
			return nil // the run that holds the lock is deploying this stack, behind a gate that it has verified
		case s.stackLock != nil && (!stack.state.Unsettled() || time.Since(start) > recoveryPatience):
			if done, err := stack.start(ctx); done {
				return err
			}
		case s.stackLock != nil && !recoveryAsked:
			recoveryAsked, err = true, s.systemd.Trigger(ctx, templates.RecoverUnit)
		}
		unlock(&s.stackLock)
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(50 * time.Millisecond):
		}
	}
	return err
}

// start is not done if it gave up the lock to wait, since anything may have changed meanwhile.
func (s *stack) start(ctx context.Context) (done bool, err error) {
	t, err := s.targetFor(s.state.Settled())
	if err != nil {
		return true, err
	} else if t.release == nil {
		return true, finding.Refuse("no-release", s.name+" has no release", "Run `sudo install-systemd` in its folder.")
	}
	if drift, err := s.tableDrift(t.policy.Gate().Covering(s.state.InUse), false); err != nil {
		return true, err
	} else if drift != "" {
		return true, finding.Refuse("gate-inactive", "the stack is not started, because "+drift, "Run: sudo switchgate repair")
	}
	if err := verifyDirs(t.release); err != nil {
		// Docker's restart policy may have started them already.
		return true, errors.Join(err, s.host().Stop(ctx))
	}
	if missing, _ := t.release.MissingAddresses(); len(missing) > 0 {
		unlock(&s.stackLock)
		err := s.host().AwaitAddresses(ctx, t.release, release.AddressPatience)
		return err != nil, err
	}
	untagged, err := s.host().Untagged(ctx, t.release)
	for _, image := range untagged {
		err = errors.Join(err, s.docker.Tag(ctx, image.ID, image.Tag))
	}
	if err != nil {
		return true, err
	}
	return true, s.deploy(ctx, t.release)
}

// verifyDirs changes nothing: a directory that is missing at boot is more likely a disk that did not mount.
func verifyDirs(r *release.Release) error {
	var problems finding.List
	for _, dir := range r.Dirs {
		need, findings := dir.Inspect()
		if findings.Blocks() {
			problems = append(problems, findings...)
		} else if need.Any() {
			findings[0].Severity, findings[0].Fix = finding.Error, "If its disk is mounted, run: sudo switchgate repair"
			problems = append(problems, findings[0])
		}
	}
	for _, source := range r.Sources {
		problems = append(problems, finding.Of(source.Verify())...)
	}
	if len(problems) > 0 {
		return finding.Refusal(problems)
	}
	return nil
}

// StopStack is the stack unit's stop. It needs no state, so that it works whatever has become of that.
func StopStack(ctx context.Context, name string) error {
	var manager systemd.Manager
	defer manager.Close()
	// The unit restarts along with Docker, and live-restore is there so that containers do not.
	if manager.AboutToRestart(ctx, "docker.service") && docker.New().LiveRestore(ctx) {
		return nil
	}
	return release.Host{Store: state.Store{Root: state.Host, Stack: name}}.Stop(ctx)
}
