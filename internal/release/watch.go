package release

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/coreos/go-systemd/v22/daemon"

	"switchgate/internal/state"
	"switchgate/internal/system/docker"
	"switchgate/internal/system/systemd"
)

// Watch notes what runs on the data of every stack that has a release, until ctx ends or Docker does.
// Without it, nothing would tell which image ran last once `docker compose down` has removed the containers.
// After a failure it returns. systemd starts it again, and it then knows that it may have missed something.
func Watch(ctx context.Context) error {
	err := follow(ctx, docker.New())
	if ctx.Err() == nil {
		return err
	}
	var manager systemd.Manager
	defer manager.Close()
	if !docker.Running() || manager.AboutToStop(context.WithoutCancel(ctx), "docker.service") {
		return nil
	}
	return forEachDeployed("", noteUnwatched)
}

func follow(ctx context.Context, client *docker.Client) error {
	// A name that moves is noted too, so that one which moved unseen stands out.
	events, err := client.Follow(ctx, "start", "die", "pull", "tag", "load", "import", "commit", "prune")
	if err != nil {
		return err
	}
	defer events.Close()
	note := func(store state.Store) error {
		host := Host{Store: store, Docker: client}
		if err := host.Note(ctx); err != nil {
			return err
		}
		_ = host.pinLastRun(ctx, store.Ran()) // A start refuses an image that is gone.
		return nil
	}
	if err := forEachDeployed("", note); err != nil {
		return err
	}
	lock, err := state.WatcherMutex.Lock(ctx, func() {})
	if err != nil {
		return err
	}
	defer lock.Close()
	_, _ = daemon.SdNotify(false, daemon.SdNotifyReady)
	for {
		event, err := events.Next()
		switch {
		case err != nil:
		case event.Type == "image" || event.Action == "commit":
			err = forEachDeployed("", note)
		case event.Project() != "":
			err = forEachDeployed(event.Project(), note)
		}
		if err != nil {
			return err
		}
	}
}

// forEachDeployed does something for the stack of that name, or with none for every stack, if it has or had a release.
func forEachDeployed(only string, do func(state.Store) error) error {
	names, err := state.Host.Stacks()
	errs := []error{err}
	for _, name := range names {
		store := state.Store{Root: state.Host, Stack: name}
		if only != "" && name != only {
			continue
		}
		// A record that was begun must not go stale, whether the state is damaged or the containers are handed back.
		if stored, _ := store.Load(); !stored.MayHaveContainers() && store.Ran().Services == nil {
			continue
		}
		if err := do(store); err != nil && !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, fmt.Errorf("note what %s runs: %w", name, err))
		}
	}
	return errors.Join(errs...)
}
