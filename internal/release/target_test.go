package release

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"switchgate/internal/gate/policy/policytest"
	"switchgate/internal/state"
	"switchgate/internal/system/docker"
)

const imageName = "app:latest"

// server is Docker as far as one service with data goes. An image's ID is its version.
type server struct {
	named     int
	clock     int
	container *docker.Container
	gone      []docker.Container
	ran       state.Ran
	starts    []int
}

func (s *server) run(version int, labels map[string]string) docker.Container {
	s.clock++
	s.starts = append(s.starts, version)
	container := docker.Container{ID: strconv.Itoa(s.clock), Image: strconv.Itoa(version), Created: time.Unix(int64(s.clock), 0)}
	container.State.Status, container.State.StartedAt = "running", container.Created
	container.Config.Image, container.Config.Labels = imageName, labels
	container.Mounts = []docker.Mount{{Type: "volume", Name: "data", RW: true}}
	return container
}

func (s *server) containers() []docker.Container {
	if s.container == nil {
		return nil
	}
	return []docker.Container{*s.container}
}

func (s *server) note(watched bool) {
	s.ran = evidence{containers: s.containers(), gone: s.gone, named: map[string]string{imageName: strconv.Itoa(s.named)}, watched: watched}.update(s.ran)
}

func (s *server) live() Live {
	live := Live{Project: docker.Project{Containers: s.containers()}, Ran: s.ran, Written: map[string]state.Digest{"web": ""}}
	live.IDs = map[string]string{imageName: strconv.Itoa(s.named)}
	for version := range s.named + 1 {
		live.IDs[strconv.Itoa(version)] = strconv.Itoa(version)
	}
	return live
}

func TestStartNeverGoesBehindWhatHasRun(t *testing.T) {
	release := &Release{Stack: "app", Services: []Service{{Name: "web", Hash: "hash", Replicas: 1, Image: imageOf("app", imageName, "1")}}}
	plain := func() map[string]string { return docker.ComposeLabels("app", "web", 1) }
	with := func(key, value string) map[string]string {
		labels := plain()
		labels[key] = value
		return labels
	}
	policytest.Check(t, func(t *rapid.T) {
		s, watched := &server{named: 1}, rapid.Bool().Draw(t, "watched")
		s.container = new(s.run(1, with(hashLabel, "hash")))
		s.note(true)
		s.ran.Unwatched = !watched
		byOthers := func(action func()) func(*rapid.T) {
			return func(*rapid.T) {
				action()
				if watched {
					s.note(true)
				}
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"pull": byOthers(func() { s.named++ }),
			"up":   byOthers(func() { s.container = new(s.run(s.named, plain())) }),
			"down": byOthers(func() { s.container = nil }),
			"run": byOthers(func() {
				if watched {
					gone := s.run(s.named, with("com.docker.compose.oneoff", "True"))
					gone.Image, gone.State.Status = "", ""
					s.gone = append(s.gone, gone)
				}
			}),
			"boot": func(t *rapid.T) {
				s.gone = nil
				s.note(false)
				target := release.Target(Aim{}, s.live())
				if !target.runs("web") {
					if watched {
						t.Fatalf("refused, though nothing was missed: %v", target.Refusals)
					}
					return
				}
				version, _ := strconv.Atoi(target.services["web"].image.ID)
				if version != slices.Max(s.starts) {
					t.Fatalf("it starts %d after %v", version, s.starts)
				}
				if !target.Gap.Empty() {
					s.container = new(s.run(version, with(hashLabel, "hash")))
					s.note(watched)
				}
			},
		})
	})
}

func TestRollbackMovesOnlyWhatItsGenerationsMoved(t *testing.T) {
	of := func(db, web string) *Release {
		return &Release{Services: []Service{{Name: "db", Image: Image{ID: db}}, {Name: "web", Image: Image{ID: web}}}}
	}
	ledger := state.Ledger{}.Append(state.Generation{}).Append(state.Generation{Replaced: map[string]string{"web": "2"}})
	moves := MovesBetween(ledger, 1, of("1", "3"), of("1", "1"))
	if want := (state.Moves{"web": {From: "3", To: "2"}}); !state.Same(want, moves) {
		t.Fatalf("got %v, want %v", moves, want)
	}
}

func TestComposeErrorsLoseEveryValueOfTheModel(t *testing.T) {
	call := invocation{model: []byte(`{"services": {"web": {"command": ["run", "--key=tr0ub4dor&3\nHorse"]}}}`), env: []string{"TOKEN=staple"}}
	for line, want := range map[string]string{
		`web: invalid option "--key=tr0ub4dor&3\nHorse" for driver`: `web: invalid option "…" for driver`,
		`cannot parse STAPLE: bad syntax`:                           `cannot parse …: bad syntax`,
		"rejected dHIwdWI0ZG9yJjMKSG9yc2U\x1b[0m":                   `rejected …0m`,
	} {
		if got := call.censor(line); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
