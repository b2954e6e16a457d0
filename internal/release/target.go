package release

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"switchgate/internal/output/finding"
	"switchgate/internal/output/rule"
	"switchgate/internal/state"
	"switchgate/internal/system/docker"
)

const adoptFix = "In the stack's folder, run: sudo switchgate up"

// Aim says how far a deployment may go. The zero value starts what is there, or what last ran.
type Aim struct {
	ByHand Replace
	// Moves is the only way for a service to get another image than the newest that its data has seen.
	Moves state.Moves
	// Force makes a move whatever has run since.
	Force bool
	// Installing means that the release is new, so what it mounts may have to be made.
	Installing bool
}

// Replace says which of the containers that plain Compose made give way to the release's.
type Replace int

const (
	// ReplaceNone leaves them all.
	ReplaceNone Replace = iota
	// ReplaceUnedited replaces one if the user's files still say what the release does.
	ReplaceUnedited
	// ReplaceAll also removes the services that the release does not have.
	ReplaceAll
)

// Target is a release as it is to run now, and what that takes.
type Target struct {
	Release *Release
	Gap     Gap
	// Moves has the services whose image changes, and New those among them that get one which their data has not seen.
	Moves state.Moves
	New   []string
	// Refusals says why a service cannot start. Those services, and the ones that need them, are left out.
	Refusals finding.List
	// Starved is the running containers whose data is missing.
	Starved []docker.Container
	// Drift says where what runs is not the release, and Warnings where a move is not made.
	Drift, Warnings finding.List

	services map[string]running
	// keptNetworks has the subnet of each network that stays as plain Compose made it.
	keptNetworks map[string]netip.Prefix
}

// running is how a service runs.
type running struct {
	image Image
	// reference is the user's name if that leads to the image, and otherwise our tag.
	reference string
	replicas  int
}

func (t Target) runs(service string) bool {
	_, runs := t.services[service]
	return runs
}

// targeter holds what Target is decided from.
type targeter struct {
	Target
	aim        Aim
	live       Live
	containers map[string][]docker.Container
	refused    map[string]bool
}

// Target decides what to run. It reads nothing and changes nothing.
func (r *Release) Target(aim Aim, live Live) Target {
	t := targeter{aim: aim, live: live, containers: byService(live.Project.Containers), refused: map[string]bool{}}
	t.Target = Target{Release: r, Moves: state.Moves{}, services: map[string]running{}, keptNetworks: map[string]netip.Prefix{}}
	for _, service := range r.Services {
		t.chooseImage(service)
	}
	t.chooseNetworks()
	for _, service := range r.Services {
		if !service.Provider {
			t.compare(service)
		}
	}
	t.followLinks()
	for _, name := range slices.Sorted(maps.Keys(t.containers)) {
		if _, inRelease := r.Service(name); inRelease {
			continue
		}
		if t.isExtra(name) {
			t.Drift = t.Drift.With(rule.Drift.At(rule.Place{Service: name}, name+" was started by hand, and is not in the release",
				"`sudo switchgate up` adopts it if the files define it and COMPOSE_PROFILES in .env lists its profile, and otherwise removes it."))
		} else {
			t.Gap.Remove = append(t.Gap.Remove, name)
		}
	}
	return t.Target
}

// isExtra reports whether a service that the release does not have is the operator's, and stays.
func (t *targeter) isExtra(name string) bool {
	return t.aim.ByHand != ReplaceAll && !slices.ContainsFunc(t.containers[name], Deployed)
}

func (t *targeter) drift(service, message string) {
	t.Drift = t.Drift.With(rule.Drift.At(rule.Place{Service: service}, message, "To adopt that, run in the stack's folder: sudo switchgate up"))
}

func (t *targeter) refuse(service string, why error) {
	for _, f := range finding.Of(why) {
		f.Service, f.Message = service, service+" may not start: "+f.Message
		t.Refusals = t.Refusals.With(f)
	}
	t.refused[service] = true
}

func (t *targeter) chooseImage(service Service) {
	if service.Provider {
		t.services[service.Name] = running{}
		return
	}
	current := t.live.ImageOf(service.Name)
	id := cmp.Or(t.newestOnData(service), service.Image.ID)
	switch move, asked := t.aim.Moves[service.Name]; {
	case asked && move.From == "":
		id = service.Image.ID
		t.checkAge(service, id)
	case asked:
		id = t.takeBack(service, move, id)
	case len(t.containers[service.Name]) == 0:
		t.checkAge(service, id)
	}
	if id != current {
		t.Moves[service.Name] = state.Move{From: current, To: id}
		if t.isNew(service.Name, id) {
			t.New = append(t.New, service.Name)
		}
	}
	if id != service.Image.ID {
		t.drift(service.Name, service.Name+" is on another image than its release, as after an update with plain Compose")
	}
	run := running{image: service.ImageAt(t.Release.Stack, id), replicas: service.Replicas}
	run.reference = run.image.Tag
	if t.live.IDs[service.Image.Name] == id {
		run.reference = service.Image.Name
	}
	t.services[service.Name] = run
}

// newestOnData is the image that the service is on, unless a service of the same image has been updated without it.
// An auto-updater passes over a job that has finished, and that job must not run again on what the newer image has written.
func (t *targeter) newestOnData(service Service) string {
	id, own := t.live.ImageOf(service.Name), t.live.Ran.Services[service.Name]
	order := own.Order
	for _, other := range t.Release.Services {
		theirs := t.live.Ran.Services[other.Name]
		together := t.isJob(service.Name) || theirs.WroteTo(slices.Concat(own.Volumes, own.Binds)...)
		sameImage := other.Image == service.Image && slices.Contains(theirs.Images, id)
		if _, moves := t.aim.Moves[other.Name]; together && sameImage && !moves && theirs.Order > order {
			id, order = theirs.Image(), theirs.Order
		}
	}
	return id
}

func (t *targeter) isJob(service string) bool {
	return t.live.Ran.Services[service].Completed || t.live.Links[service].Awaited
}

// checkAge refuses an image that the service's data has left behind, under its own name or under one that the release does not have.
func (t *targeter) checkAge(service Service, id string) {
	own, links := t.live.Ran.Services[service.Name], t.live.Links[service.Name]
	older := own.HasData() && own.HasPassed(id)
	for name, other := range t.live.Ran.Services {
		_, inRelease := t.Release.Service(name)
		older = older || !inRelease && other.HasPassed(id) && other.WroteTo(slices.Concat(links.Volumes, links.Paths)...)
	}
	const message = "its data has had that image before, and has since been used by another"
	switch {
	case older && t.aim.Force:
		warning := rule.ImageOlder.At(rule.Place{Service: service.Name}, service.Name+": "+message, "If it cannot read the data, install the other image again.")
		warning.Severity = finding.Warning
		t.Warnings = t.Warnings.With(warning)
	case older:
		t.refuse(service.Name, rule.ImageOlder.Refuse(message,
			"Name the image that ran last in the files, and run `sudo switchgate up`, or undo its install with `rollback`. If this one can read the data, add --force."))
	}
}

// takeBack returns the image that the service ends on when one change of its image is undone.
func (t *targeter) takeBack(service Service, move state.Move, current string) string {
	to := cmp.Or(move.To, service.Image.ID)
	switch {
	case t.aim.Force:
		return service.Image.ID
	case to != current && (move.From == current || t.live.ImageOf(service.Name) == ""):
		return to
	case current != service.Image.ID && t.aim.ByHand == ReplaceAll:
		t.Warnings = t.Warnings.With(rule.ImageStays.At(rule.Place{Service: service.Name},
			service.Name+" keeps its image, since something else has updated it",
			"To go back all the same, name the older image in the files and run `sudo switchgate up --force`. The newer one may have changed the data."))
	}
	return current
}

// isNew takes a service that was only renamed, or added beside another of its image, for nothing new.
func (t *targeter) isNew(service, id string) bool {
	if last, known := t.live.Ran.Services[service]; known {
		return !slices.Contains(last.Images, id)
	}
	return !slices.ContainsFunc(slices.Collect(maps.Values(t.live.Ran.Services)), func(other state.LastRun) bool { return other.Image() == id })
}
