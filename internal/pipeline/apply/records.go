package apply

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"switchgate/internal/pipeline/plan"
	"switchgate/internal/release"
	"switchgate/internal/state"
	"switchgate/internal/system/leased"
)

func (e *Executor) onRecords(_ context.Context, store state.Store, action plan.Action) error {
	switch a := action.(type) {
	case plan.Record:
		return e.record(store, a)
	case plan.StoreObjects:
		return put(store, a.Objects)
	case plan.KeepClosing:
		return store.KeepClosing(a.Closing)
	case plan.ForgetClosing:
		return store.ForgetClosing(a.Name)
	case plan.StoreConfirmation:
		return store.Confirm(a.Change)
	case plan.SaveFallback:
		return store.SaveFallback(a.Gate)
	case plan.KeepCopy:
		return leased.Keep(a.Name, a.Content)
	case plan.DeleteState:
		return store.Delete(a.KeepMounts)
	case plan.Prune:
		prune(store)
	case plan.Reserve:
		a.Store.Reserve()
	case plan.ReleaseReserve:
		store.ReleaseReserve()
	case plan.TidyState:
		state.Host.Tidy()
	default:
		return errNotMine
	}
	return nil
}

func (e *Executor) record(store state.Store, record plan.Record) error {
	if err := put(store, record.Objects); err != nil {
		return err
	}
	next := record.State
	if record.Commit && next.Provisional != nil && next.Provisional.Timer == e.armed.Timer {
		next.Provisional = e.withDeadline(next.Provisional)
		// An earlier change that was confirmed while this run lasted is not reverted with it.
		if now := store.Snapshot(); now.Confirmed && now.State.Provisional.Timer != e.armed.Timer {
			next.Provisional.Before = now.State.Ledger
		}
	}
	return store.Save(next)
}

func put(store state.Store, objects [][]byte) error {
	var writes errgroup.Group
	for _, object := range objects {
		writes.Go(func() error { return store.Put(object) })
	}
	return writes.Wait()
}

func prune(store state.Store) {
	stored, err := store.Load()
	if err != nil {
		return // What the state names is unknown, so everything stays.
	}
	keep := []state.Digest{stored.Found}
	for _, generation := range stored.Reachable() {
		keep = append(keep, generation.Policy, generation.Inputs, generation.Release)
	}
	for _, kept := range keptReleases(store, stored) {
		keep = append(keep, kept.Model)
	}
	store.Prune(keep)
}

func keptReleases(store state.Store, stored state.State) []*release.Release {
	var digests []state.Digest
	var releases []*release.Release
	for _, generation := range stored.Reachable() {
		if slices.Contains(digests, generation.Release) {
			continue
		}
		digests = append(digests, generation.Release)
		if kept, _ := release.Load(store, generation.Release); kept != nil {
			releases = append(releases, kept)
		}
	}
	return releases
}
