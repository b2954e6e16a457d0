package preflight

import (
	"cmp"

	"switchgate/envfile"
	"switchgate/internal/output/rule"
	"switchgate/internal/pipeline/load/inputfile"
	"switchgate/internal/secret"
)

// examples holds the example of each env file that has one, by the env file's path. The stack's own is under "".
type examples map[string]*envfile.File

func (e examples) of(path string) *envfile.File { return cmp.Or(e[path], e[""]) }

func (a *auditor) readExamples() examples {
	path := envfile.FindExample(a.Env.Path, a.Model.Project.WorkingDir)
	all := examples{"": a.readExample(path)}
	for _, file := range a.Model.EnvFiles {
		if own := envfile.NamedExample(file.Path); own != "" {
			all[file.Path] = a.readExample(own)
		}
	}
	return all
}

// readExample returns an example env file, which is empty if there is none, and reports the real secrets in it.
func (a *auditor) readExample(path string) *envfile.File {
	if path == "" || path == a.Env.Path {
		return &envfile.File{}
	}
	var example *envfile.File
	if data, err := inputfile.Read(path, envfile.MaxBytes); err == nil {
		example, _ = envfile.Parse(path, data, envfile.Scope{}) // Compose never reads it, so its syntax is no concern
	}
	if example == nil {
		a.Add(rule.Unchecked, rule.Place{File: path}, "the example env file cannot be read, so no secret is compared with it",
			"Make it a readable UTF-8 file of at most 1 MiB.")
		return &envfile.File{}
	}
	for _, key := range example.Keys() {
		part, subject := secretIn(key, example.Reveal(key))
		if part != "" && !secret.IsPlaceholder(part) && (secret.IsTokenShaped(part) || secret.LooksRandom(part)) {
			a.Add(rule.ExampleSecret, example.Place(key), subject+" in the example env file looks like a real secret",
				"Leave the value empty there, and revoke it if it was ever used.")
		}
	}
	return example
}
