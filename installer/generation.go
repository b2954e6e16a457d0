package installer

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
	"unicode"

	"switchgate/envfile"
	"switchgate/internal/output/rule"
	"switchgate/internal/release"
	"switchgate/internal/release/bindmount"
	"switchgate/internal/state"
	"switchgate/preflight"
)

func inputsOf(deployment *preflight.Deployment) state.Inputs {
	project := deployment.Model.Project
	model, _ := project.MarshalJSON() // a model that cannot be written out fails install-systemd
	inputs := state.Inputs{Dir: project.WorkingDir, EnvFile: deployment.Env.Path, Model: state.DigestOf(model)}
	inputs.Keys = fingerprints(deployment.Env)
	return inputs
}

func fingerprints(env *envfile.File) map[string]state.Digest {
	keys := map[string]state.Digest{}
	for _, key := range env.Keys() {
		keys[key] = state.DigestOf([]byte(key + "=" + env.Reveal(key)))
	}
	return keys
}

// newGeneration starts as a copy of parent's gate and release.
func (s *stack) newGeneration(parent state.Generation, inputs state.Inputs) state.Generation {
	generation := state.Generation{
		Time: time.Now().UTC().Truncate(time.Second), User: operator(),
		Policy: parent.Policy, Release: parent.Release, Inputs: state.DigestOf(state.Encode(inputs)),
	}
	if before, err := s.store.Get[state.Inputs](parent.Inputs); err == nil && parent.Number != 0 {
		generation.Keys = shownKeys(before.ChangedKeys(inputs))
		if before.Dir != inputs.Dir {
			s.warn("stack-moved", fmt.Sprintf("%s was installed from %s, and these files replace it", s.name, bindmount.Quote(before.Dir)),
				"If this is another stack, roll back and give it a `name:` of its own.")
		}
	}
	return generation
}

// shownKeys withholds a name that may be a stray line of some secret.
func shownKeys(keys []string) []string {
	for i, key := range keys {
		keys[i] = rule.Name(key)
	}
	return keys
}

// operator is who ran the command, for the history.
func operator() string {
	name := os.Getenv("SUDO_USER")
	if name == "" || len(name) > 64 || strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return "root"
	}
	return name
}

// record completes the generation that install-web-gate opened for these inputs, or else adds one.
func (s *stack) record(built *release.Release, digest state.Digest, inputs state.Inputs) state.Ledger {
	active := s.state.Active()
	completes := active.Open && (active.Release == "" || active.Inputs == state.DigestOf(state.Encode(inputs)))
	if digest == active.Release && !completes {
		return s.state.Ledger
	}
	running, _ := release.Load(s.store, active.Release)
	generation := s.newGeneration(active, inputs)
	generation.Release = digest
	if digest != active.Release {
		generation.Changes = built.Changes(running)
	}
	if !completes {
		return s.state.Append(generation)
	}
	active.Release, active.Inputs, active.Open = digest, generation.Inputs, false
	active.Changes = slices.Concat(active.Changes, generation.Changes)
	active.Keys = slices.Compact(slices.Sorted(slices.Values(slices.Concat(active.Keys, generation.Keys))))
	return s.state.Replace(active)
}
