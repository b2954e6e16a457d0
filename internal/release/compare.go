package release

import (
	"fmt"
	"slices"
	"strings"

	"switchgate/internal/output/rule"
	"switchgate/internal/system/docker"
)

// Gap is how a project differs from a release.
type Gap struct {
	Create, Recreate, Start, Remove []string // services
	Rerun                           []string // one-shot services, which Compose runs again whenever it starts anything
	Networks                        []docker.Network
}

// Empty reports whether the release is running as it should.
func (g Gap) Empty() bool {
	return len(g.Create)+len(g.Recreate)+len(g.Start)+len(g.Remove)+len(g.Networks) == 0
}

func (g Gap) String() string {
	var networks, parts []string
	for _, network := range g.Networks {
		networks = append(networks, network.Name)
	}
	for _, part := range []struct {
		verb  string
		names []string
	}{{"create", g.Create}, {"re-create", g.Recreate}, {"start", g.Start}, {"run again", g.Rerun}, {"remove", g.Remove}, {"replace network", networks}} {
		if len(part.names) > 0 {
			parts = append(parts, fmt.Sprintf("%s %s", part.verb, strings.Join(part.names, ", ")))
		}
	}
	return strings.Join(parts, "; ")
}

// compare adds what the service takes to the gap, or leaves it out with a reason.
func (t *targeter) compare(service Service) {
	name, have := service.Name, t.containers[service.Name]
	byHand := t.staysByHand(service)
	if byHand {
		t.drift(name, name+" was made by plain Compose, from files that differ from its release")
		run := t.services[name]
		run.replicas = len(have)
		t.services[name] = run
	}
	t.checkData(name)
	isDown := func(c docker.Container) bool {
		return !serving(c) && (!finished(c) || t.live.Ran.Services[name].Stopped.Equal(c.State.StartedAt))
	}
	switch {
	case t.refused[name]:
	case !byHand && slices.ContainsFunc(have, func(c docker.Container) bool { return t.outdated(service, c) }):
		t.make(service, &t.Gap.Recreate)
	case len(have) == 0 && t.hasCompleted(service):
		t.make(service, &t.Gap.Rerun)
	case len(have) != t.services[name].replicas:
		t.make(service, &t.Gap.Create)
	case slices.ContainsFunc(have, isDown):
		t.Gap.Start = append(t.Gap.Start, name)
	case slices.ContainsFunc(have, finished):
		t.Gap.Rerun = append(t.Gap.Rerun, name)
	}
}

func (t *targeter) checkData(service string) {
	links := t.live.Links[service]
	places := slices.Concat(links.Paths, links.Volumes)
	switch {
	case t.aim.Installing && t.aim.Force:
		return
	case t.aim.Installing:
		// The install has checked the paths that the stack had, and makes the others.
		places = links.Volumes
	default:
		anonymous := slices.DeleteFunc(slices.Clone(t.live.Ran.Services[service].Volumes), func(name string) bool { return !docker.IsAnonymous(name) })
		places = append(places, anonymous...)
	}
	for _, place := range places {
		why := t.live.Missing[place]
		// Only an operator's command says that a restore is complete.
		if why == nil && t.aim.ByHand == ReplaceNone {
			why = t.live.Remade[place]
		}
		if why != nil && !t.refused[service] {
			t.refuse(service, why)
			t.Starved = append(t.Starved, t.containers[service]...)
		}
	}
}

// outdated reports whether the container has to be made anew. Compose would not notice all of this.
func (t *targeter) outdated(service Service, container docker.Container) bool {
	run := t.services[service.Name]
	regainsName := t.aim.Installing && run.reference == service.Image.Name && strings.HasPrefix(container.Config.Image, tagRepository)
	return container.Config.Labels[hashLabel] != service.Hash || container.Image != run.image.ID || regainsName || t.stranded(container) ||
		slices.ContainsFunc(t.Gap.Networks, func(network docker.Network) bool { return container.AttachedTo(network.Name) }) ||
		slices.ContainsFunc(service.Networks, func(name string) bool { return !container.AttachedTo(name) })
}

// hasCompleted reports whether the service is a job that has succeeded with the image that it is to have.
func (t *targeter) hasCompleted(service Service) bool {
	last, known := t.live.Ran.Services[service.Name]
	if !known {
		// An earlier version kept no record, and committed only a release whose jobs had succeeded.
		return service.Image.Name == "" && t.live.Links[service.Name].Awaited
	}
	return last.Completed && last.Image() == t.services[service.Name].image.ID
}

// make puts the service on a list of the gap, if its container can be made without bringing back what the operator has replaced.
func (t *targeter) make(service Service, list *[]string) {
	name, id := service.Name, t.services[service.Name].image.ID
	last, known := t.live.Ran.Services[name]
	move, moves := t.aim.Moves[name]
	goesByRecord := len(t.containers[name]) == 0 && (!moves || move.From != "") && !t.aim.Force
	named := t.live.IDs[service.Image.Name]
	_, defined := t.live.Written[name]
	mayBeEdited := t.aim.ByHand != ReplaceAll && t.live.MadeByHand()
	switch {
	case t.live.IDs[id] == "" && t.hasCompleted(service):
		t.leaveOut(name)
	case mayBeEdited && t.live.Written != nil && !defined && len(t.containers[name]) == 0:
		t.drift(name, name+" has been removed from the stack's files")
		t.leaveOut(name)
	case t.live.IDs[id] == "" && !t.aim.Installing:
		t.refuse(name, rule.ImageMissing.Refuse(fmt.Sprintf("its image, %.19s, has been deleted", id),
			"Load that image again, or run `sudo switchgate up` in the stack's folder."))
	case goesByRecord && (last.Unsure || !known && !moves && t.aim.ByHand != ReplaceAll && named != "" && named != id):
		t.refuse(name, rule.ImageUnknown.Refuse("its container is gone, and a newer image may have run on its data unseen", adoptFix))
	case mayBeEdited && last.ByHand && !moves && !t.unedited(service):
		t.refuse(name, rule.ImageUnknown.Refuse("plain Compose last made it from other files than its release's, and that container is gone or cannot start", adoptFix))
	default:
		*list = append(*list, name)
	}
}

func (t *targeter) leaveOut(service string) { delete(t.services, service) }

// followLinks leaves out what needs a refused service, and makes anew what follows one that is made anew.
func (t *targeter) followLinks() {
	isRefused := func(other string) bool { return t.refused[other] }
	isMade := func(other string) bool {
		return slices.Contains(t.Gap.Recreate, other) || slices.Contains(t.Gap.Create, other)
	}
	for changed := true; changed; {
		changed = false
		for _, service := range t.Release.Services {
			name, links := service.Name, t.live.Links[service.Name]
			switch {
			case t.refused[name] || !t.runs(name):
			case slices.ContainsFunc(links.Needs, isRefused):
				t.refused[name], changed = true, true
			case !isMade(name) && len(t.containers[name]) > 0 && slices.ContainsFunc(links.Follows, isMade) && !t.staysByHand(service):
				t.Gap.Recreate, changed = append(t.Gap.Recreate, name), true
			}
		}
	}
	for name := range t.refused {
		t.leaveOut(name)
	}
	t.Gap.Recreate, t.Gap.Create = slices.DeleteFunc(t.Gap.Recreate, isRefused), slices.DeleteFunc(t.Gap.Create, isRefused)
	settled := func(name string) bool { return isRefused(name) || isMade(name) }
	t.Gap.Start, t.Gap.Rerun = slices.DeleteFunc(t.Gap.Start, settled), slices.DeleteFunc(t.Gap.Rerun, settled)
}

func byService(containers []docker.Container) map[string][]docker.Container {
	grouped := map[string][]docker.Container{}
	for _, container := range containers {
		grouped[container.Service()] = append(grouped[container.Service()], container)
	}
	return grouped
}
