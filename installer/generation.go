package installer

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"unicode"

	"switchgate/envfile"
	"switchgate/internal/output/printable"
	"switchgate/internal/output/rule"
	"switchgate/internal/pipeline/compile"
	"switchgate/internal/release"
	"switchgate/internal/state"
)

func inputsOf(deployment *compile.Deployment) state.Inputs {
	project := deployment.Model.Project
	model, _ := project.MarshalJSON() // a model that cannot be written out fails install-systemd
	inputs := state.Inputs{Dir: project.WorkingDir, EnvFile: deployment.Env.Path, Files: deployment.NamedFiles, Model: state.DigestOf(model)}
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
func (c *change) newGeneration(parent state.Generation, inputs state.Inputs) state.Generation {
	generation := state.Generation{
		Time: now(), User: operator(),
		Policy: parent.Policy, Release: parent.Release, Failed: parent.Failed, Inputs: state.DigestOf(state.Encode(inputs)),
	}
	if before, err := c.store.Get[state.Inputs](parent.Inputs); err == nil && parent.Number != 0 {
		generation.Keys = shownKeys(before.ChangedKeys(inputs))
		if before.Dir != inputs.Dir {
			c.result.report(rule.StackMoved.Says(fmt.Sprintf("%s was installed from %s, and these files replace it", c.store.Stack, printable.Path(before.Dir)),
				"If this is another stack, roll back and give it a `name:` of its own."))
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

// releaseGeneration is the generation that would record a release on top of the current one.
func (c *change) releaseGeneration(current state.Generation, built, previous *release.Release, inputs state.Inputs) state.Generation {
	generation := c.newGeneration(current, inputs)
	generation.Release = state.DigestOf(state.Encode(built))
	if generation.Release != current.Release {
		generation.Changes, generation.Failed = built.Changes(previous), false
	}
	return generation
}

// withRelease completes the generation that install-web-gate opened for the same inputs, or else adds generation.
func withRelease(ledger state.Ledger, generation state.Generation) state.Ledger {
	current := ledger.CurrentGeneration()
	completes := current.Open && (current.Release == "" || current.Inputs == generation.Inputs)
	switch {
	case completes:
		current.Release, current.Inputs, current.Failed, current.Open = generation.Release, generation.Inputs, generation.Failed, false
		current.Changes = slices.Concat(current.Changes, generation.Changes)
		current.Keys = slices.Compact(slices.Sorted(slices.Values(slices.Concat(current.Keys, generation.Keys))))
		return ledger.Replace(current)
	case generation.Release == current.Release:
		return ledger
	}
	return ledger.Append(generation)
}
