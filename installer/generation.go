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
func (c *change) newGeneration(parent state.Generation, inputs state.Inputs) state.Generation {
	generation := state.Generation{
		Time: now(), User: operator(),
		Policy: parent.Policy, Release: parent.Release, Inputs: state.DigestOf(state.Encode(inputs)),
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

// withRelease completes the generation that install-web-gate opened for these inputs, or else adds one.
func (c *change) withRelease(ledger state.Ledger, built *release.Release, digest state.Digest, inputs state.Inputs) state.Ledger {
	current := ledger.CurrentGeneration()
	completes := current.Open && (current.Release == "" || current.Inputs == state.DigestOf(state.Encode(inputs)))
	if digest == current.Release && !completes {
		return ledger
	}
	running, _ := release.Load(c.store, current.Release)
	generation := c.newGeneration(current, inputs)
	generation.Release = digest
	if digest != current.Release {
		generation.Changes = built.Changes(running)
	}
	if !completes {
		return ledger.Append(generation)
	}
	current.Release, current.Inputs, current.Open = digest, generation.Inputs, false
	current.Changes = slices.Concat(current.Changes, generation.Changes)
	current.Keys = slices.Compact(slices.Sorted(slices.Values(slices.Concat(current.Keys, generation.Keys))))
	return ledger.Replace(current)
}
