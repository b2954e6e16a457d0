package guard

import (
	"context"
	"time"

	"switchgate/internal/pipeline/observe"
	"switchgate/internal/pipeline/plan"
	"switchgate/internal/state"
	"switchgate/internal/system/systemd"
	"switchgate/templates"
)

// review finds what the guard's sandbox keeps it from mending, and has systemd start a run for it:
// UFW rules that were lost or have come back, and a run that was cut short.
func (g *guard) review(ctx context.Context) {
	stacks, err := state.Host.Snapshots()
	if err != nil {
		return // Each load reports that.
	}
	cutShort := false
	for _, stack := range stacks {
		switch {
		case !stack.Unfinished():
		case stack.Store.Mutex().Busy():
			// A Compose process can keep the lock of a run that was killed, and nothing announces its end.
			g.reviewDue = time.After(retryPause)
		default:
			cutShort = true
		}
	}
	if cutShort {
		go g.startRecovery(ctx, "a run was cut short")
	}
	if len(stacks) == 0 {
		return
	}
	// A run that has the host's lock may be changing UFW now.
	if state.HostMutex.Busy() {
		g.reviewDue = time.After(retryPause)
		return
	}
	observer := observe.Observer{Kernel: g.conn}
	if len(plan.MendUFW(stacks, observer.UFW(ctx, stacks, nil)).Steps) > 0 {
		go g.startMending(ctx)
	}
}

func (g *guard) startRecovery(ctx context.Context, reason string) {
	var manager systemd.Manager
	defer manager.Close()
	// The first start may only join a run that has already looked. The second begins after this event.
	_ = manager.Start(ctx, templates.RecoverUnit)
	if err := manager.Trigger(ctx, templates.RecoverUnit); err != nil {
		g.log.Printf("%s; run `sudo switchgate repair` (%v)", reason, err)
	}
}

// startMending does not use the recovery unit, which waits for Docker and for other runs.
func (g *guard) startMending(ctx context.Context) {
	var manager systemd.Manager
	defer manager.Close()
	if err := manager.Spawn(ctx, "switchgate-mend", "switchgate: put its UFW rules right", templates.Program, "unit", "mend"); err != nil {
		g.log.Printf("UFW's rules differ from the gate; run `sudo switchgate repair` (%v)", err)
	}
}
