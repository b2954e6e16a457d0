package state

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"switchgate/internal/gate/policy"
	"switchgate/internal/output/rule"
)

// Format is the version of everything that this package stores.
const Format = 1

// Root is the file system that state lives in: Host, or a directory in tests.
type Root string

// Host is the real file system.
const Host Root = "/"

func (r Root) stacksDir() string { return filepath.Join(string(r), "var/lib/switchgate") }

// fallbackDir is apart from the rest, so that losing /var/lib/switchgate still leaves the ports closed.
func (r Root) fallbackDir() string { return filepath.Join(string(r), "etc/switchgate") }

// RunDir holds what lasts until the next boot. It needs no disk, so it takes records when the disk is full.
const RunDir = "/run/switchgate"

func (r Root) runDir() string { return filepath.Join(string(r), RunDir, "stacks") }

// Stacks lists the stacks that have any state, whole or not. It fails where one could be missing, since that one would lose its gate.
func (r Root) Stacks() ([]string, error) {
	stored, storedErr := stacksIn(r.stacksDir(), "")
	stored = slices.DeleteFunc(stored, func(name string) bool { return Store{Root: r, Stack: name}.uninstalled() })
	fallbacks, fallbacksErr := stacksIn(r.fallbackDir(), fallbackSuffix)
	sinceBoot, err := stacksIn(r.runDir(), "")
	// Each installed stack is in both directories on the disk, so either list will do.
	if len(stored)+len(fallbacks) == 0 {
		err = errors.Join(err, storedErr, fallbacksErr)
	}
	if err != nil {
		return nil, rule.StateDamaged.Refuse(fmt.Sprintf("the installed stacks cannot be listed: %v", err), "Make that directory readable, then run: sudo switchgate repair")
	}
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(stored, fallbacks, sinceBoot)))), nil
}

func stacksIn(dir, suffix string) ([]string, error) {
	entries, err := entriesOf(dir)
	var names []string
	for _, entry := range entries {
		if name, ok := strings.CutSuffix(entry.Name(), suffix); ok && ValidName(name) {
			names = append(names, name)
		}
	}
	return names, err
}

// entriesOf takes a directory that is not there for an empty one.
func entriesOf(dir string) ([]fs.DirEntry, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return entries, err
}

// Choose returns the installed stack that a command is about: the one named, the only one, or the one whose folder this is.
func (r Root) Choose(name string) (string, error) {
	installed, err := r.Stacks()
	switch {
	case err != nil:
		return "", err
	case len(installed) == 0:
		return "", rule.NotInstalled.Refuse("no stack is installed on this host", "Run `sudo install-web-gate` in the stack's folder.")
	case name == "" && len(installed) == 1:
		return installed[0], nil
	case name == "":
		here := slices.DeleteFunc(slices.Clone(installed), func(stack string) bool { return !Store{Root: r, Stack: stack}.InFolder() })
		if len(here) == 1 {
			return here[0], nil
		}
		return "", rule.StackAmbiguous.Refuse("this host has several stacks: "+strings.Join(installed, ", "), "Run this in the stack's folder, or name one with --stack.")
	case !slices.Contains(installed, name):
		return "", rule.NotInstalled.Refuse("no stack of that name is installed; this host has "+strings.Join(installed, ", "), "Name one of them with --stack.")
	}
	return name, nil
}

// Tidy removes the directories that no stack needs any more.
func (r Root) Tidy() {
	_ = os.RemoveAll(filepath.Join(r.stacksDir(), graveyard))
	for _, dir := range []string{r.stacksDir(), r.fallbackDir(), r.runDir(), filepath.Dir(r.runDir())} {
		_ = os.Remove(dir) // This fails while it holds anything.
	}
}

// ValidName reports whether a Compose project name is fit for paths, units, tables and image tags.
func ValidName(name string) bool {
	return name != "" && len(name) <= 64 && name[0] != '-' && name[0] != '_' && strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-_") == ""
}

// Store is one stack's state on disk.
type Store struct {
	Root  Root
	Stack string
}

// Dir is the stack's private directory.
func (s Store) Dir() string { return filepath.Join(s.Root.stacksDir(), s.Stack) }

// Exists reports whether the stack has any state, whole or not.
func (s Store) Exists() bool {
	return exists(s.Dir()) && !s.uninstalled() || exists(s.runDir()) || exists(s.fallbackPath())
}

func (s Store) statePath() string { return filepath.Join(s.Dir(), "state.json") }
func (s Store) runDir() string    { return filepath.Join(s.Root.runDir(), s.Stack) }

// Damaged is a stored record that cannot be trusted.
type Damaged struct {
	Path, Reason string
}

func (d *Damaged) Error() string {
	return fmt.Sprintf("the stored record %s is damaged: %s", d.Path, d.Reason)
}

// Unwrap gives the error its remedy.
func (d *Damaged) Unwrap() error {
	return rule.StateDamaged.Refuse(d.Error(), "In the stack's folder, run `sudo switchgate up --force`, or `sudo install-web-gate --force` if it has only a gate.")
}

// envelope lets a reader tell a newer format from damage, and damage from a valid record.
type envelope struct {
	Format int             `json:"format"`
	SHA256 Digest          `json:"sha256"`
	Record json.RawMessage `json:"record"`
}

func seal[T any](record T) []byte {
	body := Encode(record)
	return append(Encode(envelope{Format, DigestOf(body), body}), '\n')
}

func unseal[T any](path string) (record T, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return record, err
	}
	var sealed envelope
	var body bytes.Buffer
	switch {
	case json.Unmarshal(data, &sealed) != nil || sealed.Format == 0:
		return record, &Damaged{path, "it is not a state file"}
	case sealed.Format != Format:
		return record, rule.StateFormat.Refuse(fmt.Sprintf("%s has format version %d, and this switchgate reads version %d", path, sealed.Format, Format),
			"Use the newer switchgate that wrote it.")
	case json.Compact(&body, sealed.Record) != nil || DigestOf(body.Bytes()) != sealed.SHA256 || json.Unmarshal(sealed.Record, &record) != nil:
		return record, &Damaged{path, "its checksum does not match"}
	}
	return record, nil
}

// Load returns the stack's state, which is the zero value if it is not installed.
func (s Store) Load() (State, error) {
	state, err := unseal[State](s.statePath())
	if errors.Is(err, fs.ErrNotExist) {
		if _, err := s.fallback(); !errors.Is(err, fs.ErrNotExist) {
			return State{}, &Damaged{s.statePath(), "it is missing"}
		}
		return State{}, nil
	} else if err != nil {
		return State{}, err
	}
	if reason := state.flaw(); reason != "" {
		return State{}, &Damaged{s.statePath(), reason}
	}
	return state, nil
}

// Raw returns the state file as it is, whole or not.
func (s Store) Raw() []byte {
	data, _ := os.ReadFile(s.statePath())
	return data
}

// Save commits the state.
func (s Store) Save(state State) error { return write(s.statePath(), seal(state)) }

// Policy returns a generation's policy, which admits nothing if there is no generation or it is damaged.
func (s Store) Policy(generation Generation) (policy.Policy, error) {
	stored, err := s.Get[policy.Policy](generation.Policy)
	stored.Stack = s.Stack
	return stored, err
}
