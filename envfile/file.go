// Package envfile reads env files exactly as Compose does, and keeps their values out of all output.
package envfile

import (
	"fmt"
	"io"

	"switchgate/internal/output/rule"
)

// File is a parsed env file.
type File struct {
	// Path is absolute. It is set even when Exists is false.
	Path   string
	Exists bool

	keys    []string
	entries map[string]entry
}

type entry struct {
	value Secret
	line  int
}

// Format prints only the path for every verb, since even a key can be a piece of a secret.
func (f *File) Format(state fmt.State, _ rune) { _, _ = io.WriteString(state, f.Path) }

// Keys returns each key once, in the order of the file.
func (f *File) Keys() []string { return f.keys }

// Lookup returns a key's value. Of a repeated key the last one counts.
func (f *File) Lookup(key string) (Secret, bool) {
	found, ok := f.entries[key]
	return found.value, ok
}

// Reveal returns a key's value, which is empty for a missing key.
func (f *File) Reveal(key string) string { return f.entries[key].value.Reveal() }

// Line returns the line that gives key its value, or 0.
func (f *File) Line(key string) int { return f.entries[key].line }

// Place returns where a finding about key points.
func (f *File) Place(key string) rule.Place {
	return rule.Place{Key: rule.Name(key), File: f.Path, Line: f.Line(key)}
}

func (f *File) set(key, value string, line int) {
	if f.entries == nil {
		f.entries = map[string]entry{}
	}
	if _, repeated := f.entries[key]; !repeated {
		f.keys = append(f.keys, key)
	}
	f.entries[key] = entry{NewSecret(value), line}
}
