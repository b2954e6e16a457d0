package release

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"time"

	"switchgate/internal/release/bindmount"
	"switchgate/internal/state"
	"switchgate/internal/system/docker"
)

// rememberedImages is how many of a service's earlier images are known as such.
const rememberedImages = 20

// evidence is what Docker can tell about what has run.
type evidence struct {
	// containers is those that are there, one-off ones too.
	containers []docker.Container
	// gone is those that started lately, and have been removed.
	gone []docker.Container
	// signalled has, by container, when Docker last sent it a signal.
	signalled map[string]time.Time
	// named has the ID of each image name that the containers or the record have.
	named map[string]string
	// tools has the one-off containers whose image is no update of their service's, such as an older client.
	tools map[string]bool
	// notData has the writable binds that are sockets or devices.
	notData map[string]bool
	// watched means that no start can have been missed since the record was stored.
	watched bool
}

// readRan returns the stack's containers, and the record of what has run as it should be now.
func (h Host) readRan(ctx context.Context) (state.Ran, []docker.Container, error) {
	stored := h.Store.Ran()
	seen := evidence{signalled: map[string]time.Time{}, notData: map[string]bool{}, watched: state.WatcherMutex.Busy()}
	// A container that starts and goes between the two questions is in the events.
	var err error
	if seen.containers, err = h.Docker.Labelled(ctx, docker.ProjectLabel+"="+h.Store.Stack); err != nil {
		return stored, nil, err
	}
	events, err := h.Docker.Recent(ctx, "start", "kill")
	if err != nil {
		return stored, nil, err
	}
	for _, event := range events {
		switch {
		case event.Project() != h.Store.Stack:
		case event.Action == "kill":
			seen.signalled[event.Actor.ID] = event.Time()
		case !slices.ContainsFunc(seen.containers, func(c docker.Container) bool { return c.ID == event.Actor.ID }):
			seen.gone = append(seen.gone, event.Container())
		}
	}
	var names []string
	for _, last := range stored.Services {
		names = append(names, last.Name)
	}
	for _, container := range slices.Concat(seen.containers, seen.gone) {
		names = append(names, userImageName(container), container.Config.Image)
		for _, mount := range container.Mounts {
			seen.notData[mount.Source] = mount.RW && mount.Type == "bind" && !holdsData(mount.Source)
		}
	}
	if seen.named, err = h.resolve(ctx, names); err != nil {
		return stored, nil, err
	}
	seen.tools = h.findTools(ctx, seen, stored)
	return seen.update(stored), slices.DeleteFunc(seen.containers, docker.Container.OneOff), nil
}

// findTools goes by when an image was built, where its name does not say that it is the service's next.
func (h Host) findTools(ctx context.Context, seen evidence, stored state.Ran) map[string]bool {
	tools := map[string]bool{}
	for _, container := range slices.Concat(seen.containers, seen.gone) {
		last := stored.Services[container.Service()]
		if !container.OneOff() || slices.Contains(stored.Seen, container.ID) || last.Image() == "" || userImageName(container) == last.Name {
			continue
		}
		// An image that is gone is built after none.
		image, _ := h.Docker.Image(ctx, cmp.Or(container.Image, container.Config.Image))
		current, _ := h.Docker.Image(ctx, last.Image())
		tools[container.ID] = !image.BuiltAfter(current)
	}
	return tools
}

func holdsData(path string) bool {
	info, err := os.Stat(path)
	return !bindmount.Volatile(path) && (err != nil || info.Mode()&(fs.ModeSocket|fs.ModeDevice) == 0)
}

// resolve returns the ID of each image name or ID. It is "" for one that the host does not have.
func (h Host) resolve(ctx context.Context, names []string) (map[string]string, error) {
	ids := map[string]string{}
	for _, name := range names {
		if _, known := ids[name]; known || name == "" {
			continue
		}
		image, err := h.Docker.Image(ctx, name)
		if err != nil && !errors.Is(err, docker.ErrNotFound) {
			return nil, err
		}
		ids[name] = image.ID
	}
	return ids, nil
}

// update returns the record with each container that has started since, oldest first.
func (e evidence) update(stored state.Ran) state.Ran {
	ran := state.Ran{Services: map[string]state.LastRun{}, Unwatched: stored.Unwatched && !e.watched}
	maps.Copy(ran.Services, stored.Services)
	started := slices.DeleteFunc(slices.Concat(e.containers, e.gone), func(c docker.Container) bool { return !c.HasStarted() })
	slices.SortStableFunc(started, func(a, b docker.Container) int { return a.Created.Compare(b.Created) })
	for _, container := range started {
		isNews := !slices.Contains(stored.Seen, container.ID) && !slices.Contains(ran.Seen, container.ID)
		ran.Seen = append(ran.Seen, container.ID)
		// Of a container that is gone, only its image's name is known. That may have moved since, but only forward.
		if container.Image == "" && stored.Services != nil {
			container.Image = e.named[container.Config.Image]
		}
		isTool := e.tools[container.ID] || container.OneOff() && ran.Services[container.Service()].HasPassed(container.Image)
		if isNews && !isTool && container.Image != "" {
			e.shareHistory(ran, container)
			ran.Services[container.Service()] = e.withStart(ran, container)
		}
	}
	ran.Seen = slices.Compact(slices.Sorted(slices.Values(ran.Seen)))

	there := byService(slices.DeleteFunc(slices.Clone(e.containers), docker.Container.OneOff))
	for service, last := range ran.Services {
		named := e.named[last.Name]
		missedSomething := !e.watched && (stored.Unwatched || named != last.Named)
		last.Unsure, last.Named = last.Unsure || missedSomething && named != "" && named != last.Image(), named
		if containers := there[service]; len(containers) > 0 {
			last = e.withEnd(last, containers[0])
		}
		ran.Services[service] = last
	}
	return ran
}

// shareHistory makes the images follow the data when a service is renamed, or gets its old name back.
func (e evidence) shareHistory(ran state.Ran, container docker.Container) {
	service := container.Service()
	volumes, binds := e.dataOf(container)
	for _, name := range slices.Sorted(maps.Keys(ran.Services)) {
		gone := ran.Services[name]
		isThere := slices.ContainsFunc(e.containers, func(c docker.Container) bool { return c.Service() == name })
		if isThere || name == service || !gone.WroteTo(slices.Concat(volumes, binds)...) {
			continue
		}
		if _, known := ran.Services[service]; !known && !gone.Completed {
			ran.Services[service] = state.LastRun{Images: gone.Images, Order: gone.Order}
		}
		if gone.HasPassed(container.Image) && !gone.Completed {
			gone.Images = gone.Images[:slices.Index(gone.Images, container.Image)+1]
			ran.Services[name] = gone
		}
	}
}

// withEnd adds how the container that is there has ended, if it has.
func (e evidence) withEnd(last state.LastRun, container docker.Container) state.LastRun {
	last.Unsure = false
	if !container.HasStarted() {
		return last
	}
	if e.signalled[container.ID].After(container.State.StartedAt) {
		last.Stopped = container.State.StartedAt
	}
	last.Completed = finished(container) && !last.Stopped.Equal(container.State.StartedAt)
	return last
}

func (e evidence) withStart(ran state.Ran, container docker.Container) state.LastRun {
	last := ran.Services[container.Service()]
	if last.Image() != container.Image {
		for _, other := range ran.Services {
			last.Order = max(last.Order, other.Order+1)
		}
		if earlier := slices.Index(last.Images, container.Image); earlier >= 0 {
			last.Images = last.Images[:earlier+1]
		} else {
			last.Images = append(slices.Clone(last.Images[max(0, len(last.Images)-rememberedImages):]), container.Image)
		}
	}
	last.Name, last.Unsure = userImageName(container), false
	last.Named = cmp.Or(e.named[last.Name], last.Named)
	if container.OneOff() {
		return last
	}
	last.ByHand, last.Made = !Deployed(container), container.Created
	if container.State.Status != "" {
		last.Volumes, last.Binds = e.dataOf(container)
	}
	return last
}

func (e evidence) dataOf(container docker.Container) (volumes, binds []string) {
	for _, mount := range container.Mounts {
		switch {
		case !mount.RW:
		case mount.Type == "volume":
			volumes = append(volumes, mount.Name)
		case mount.Type == "bind" && !e.notData[mount.Source]:
			binds = append(binds, mount.Source)
		}
	}
	slices.Sort(volumes)
	slices.Sort(binds)
	return volumes, binds
}

// Note stores what has run and which anonymous volumes it had, so that both are known once the containers are gone.
func (h Host) Note(ctx context.Context) error {
	lock, err := state.NotesMutex.Lock(ctx, func() {})
	if err != nil {
		return err
	}
	defer lock.Close()
	ran, containers, err := h.readRan(ctx)
	if err != nil {
		return err
	}
	if !state.Same(ran, h.Store.Ran()) {
		err = h.Store.SaveRan(ran)
	}
	return errors.Join(err, h.rememberVolumes(containers))
}

// noteUnwatched stores that a start may go unseen from now on.
func noteUnwatched(store state.Store) error {
	lock, err := state.NotesMutex.Lock(context.Background(), func() {})
	if err != nil {
		return err
	}
	defer lock.Close()
	ran := store.Ran()
	if ran.Services == nil {
		return nil
	}
	ran.Unwatched = true
	return store.SaveRan(ran)
}
