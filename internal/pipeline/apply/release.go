package apply

import (
	"context"
	"fmt"
	"slices"
	"time"

	"switchgate/internal/output/rule"
	"switchgate/internal/pipeline/observe"
	"switchgate/internal/pipeline/plan"
	"switchgate/internal/release"
	"switchgate/internal/state"
	"switchgate/internal/system/docker"
)

func (e *Executor) onRelease(ctx context.Context, store state.Store, action plan.Action) error {
	switch a := action.(type) {
	case plan.PrepareDir:
		return a.Dir.Apply()
	case plan.UndoDir:
		return a.Need.Undo()
	}
	host := release.Host{Store: store, Docker: e.Docker, Progress: e.Progress, Lock: e.StackLock}
	return e.Aside(ctx, func(ctx context.Context) error { return e.onDocker(ctx, host, action) })
}

func (e *Executor) onDocker(ctx context.Context, host release.Host, action plan.Action) error {
	switch a := action.(type) {
	case plan.WriteConfig:
		ctx, cancel := docker.WithPatience(ctx, observe.GatePatience)
		defer cancel()
		return a.Config.Install(ctx, host)
	case plan.AwaitAddresses:
		return host.AwaitAddresses(ctx, a.Release, min(release.AddressPatience, e.Timeout))
	case plan.PinImage:
		return e.Docker.Tag(ctx, a.Image.ID, a.Image.Tag)
	case plan.DeployRelease:
		// Compose waits without limit for a dependency to become healthy.
		ctx, cancel := context.WithTimeoutCause(ctx, e.Timeout+time.Minute, rule.Unhealthy.Refuse(
			fmt.Sprintf("the containers did not all start within %s", e.Timeout), "Check the services that others depend on, or allow longer with --timeout."))
		defer cancel()
		return host.Deploy(ctx, a.Release)
	case plan.AwaitHealthy:
		return host.AwaitHealthy(ctx, a.Release, e.Timeout)
	case plan.Withdraw:
		return host.Withdraw(ctx, a.Found)
	case plan.RemoveContainers:
		return host.TakeDown(ctx, a.Networks)
	case plan.StopContainers:
		return host.Stop(ctx)
	case plan.KeepImages:
		return keepImages(ctx, host, a)
	}
	return errNotMine
}

func keepImages(ctx context.Context, host release.Host, keep plan.KeepImages) error {
	if keep.Leaving {
		if err := host.KeepImages(ctx, nil, nil, nil); err != nil {
			return rule.ImagesUnkept.Refuse("some of switchgate's image tags are left: "+err.Error(), "`sudo docker images 'switchgate/*'` lists them.")
		}
		return nil
	}
	stored, err := host.Store.Load()
	if err != nil {
		return err
	}
	// A generation with no release would bring back the containers that were found.
	var found docker.Snapshot
	if slices.ContainsFunc(stored.Reachable(), func(generation state.Generation) bool { return generation.Release == "" }) {
		found, _ = host.Store.Get[docker.Snapshot](stored.Found)
	}
	release.PruneConfigs(host.Store, keep.Current)
	if err := host.KeepImages(ctx, keep.Current, keptReleases(host.Store, stored), found.Project().Containers); err != nil {
		return rule.ImagesUnkept.Refuse(fmt.Sprintf("the images of earlier generations could not all be kept or released: %v", err),
			"The next release tries again. Until then, do not prune images.")
	}
	return nil
}
