package state

import (
	"maps"
	"os"
	"slices"
)

// Inputs is a fingerprint of the files that a generation was made from. It holds no value.
type Inputs struct {
	Dir     string `json:"dir"`
	EnvFile string `json:"env_file,omitempty"`
	// Files is the Compose files, if they were named with -f.
	Files []string          `json:"files,omitempty"`
	Keys  map[string]Digest `json:"keys,omitempty"`
	Model Digest            `json:"model"`
}

// ChangedKeys lists the env keys that were added, removed or given another value.
func (i Inputs) ChangedKeys(other Inputs) []string {
	keys := slices.Concat(slices.Collect(maps.Keys(i.Keys)), slices.Collect(maps.Keys(other.Keys)))
	slices.Sort(keys)
	return slices.DeleteFunc(slices.Compact(keys), func(key string) bool { return i.Keys[key] == other.Keys[key] })
}

// Folder is where the stack was last installed from, or "" if that cannot be read.
func (s Store) Folder() string {
	stored, _ := s.Load()
	inputs, _ := s.Get[Inputs](stored.CurrentGeneration().Inputs)
	return inputs.Dir
}

// InFolder reports whether that is the current directory.
func (s Store) InFolder() bool {
	folder, folderErr := os.Stat(s.Folder())
	current, currentErr := os.Stat(".")
	return folderErr == nil && currentErr == nil && os.SameFile(folder, current)
}
