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
	"switchgate/internal/output/finding"
	"switchgate/internal/system/safefile"
)

// Format is the version of everything that this package stores.
const Format = 1

const fallbackSuffix = ".closed.json"

// Root is the file system that state lives in: Host, or a directory in tests.
type Root string

// Host is the real file system.
const Host Root = "/"

func (r Root) stacksDir() string { return filepath.Join(string(r), "var/lib/switchgate") }

// fallbackDir is apart from the rest, so that losing /var/lib/switchgate still leaves the ports closed.
func (r Root) fallbackDir() string { return filepath.Join(string(r), "etc/switchgate") }

// Stacks lists the stacks that have any state, whole or not.
func (r Root) Stacks() []string {
	var names []string
	dirs, _ := os.ReadDir(r.stacksDir())
	for _, dir := range dirs {
		names = append(names, dir.Name())
	}
	fallbacks, _ := os.ReadDir(r.fallbackDir())
	for _, file := range fallbacks {
		if name, ok := strings.CutSuffix(file.Name(), fallbackSuffix); ok {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return !ValidName(name) })
}

// Tidy removes the directories that no stack needs any more.
func (r Root) Tidy() {
	_ = os.RemoveAll(filepath.Join(r.stacksDir(), graveyard))
	_ = os.Remove(r.stacksDir()) // these two fail while they hold anything
	_ = os.Remove(r.fallbackDir())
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

func (s Store) statePath() string { return filepath.Join(s.Dir(), "state.json") }
func (s Store) fallbackPath() string {
	return filepath.Join(s.Root.fallbackDir(), s.Stack+fallbackSuffix)
}

// Damaged is a stored record that cannot be trusted.
type Damaged struct {
	Path, Reason string
}

func (d *Damaged) Error() string {
	return fmt.Sprintf("the stored record %s is damaged: %s", d.Path, d.Reason)
}

// Unwrap gives the error its remedy.
func (d *Damaged) Unwrap() error {
	return finding.Refuse("state-damaged", d.Error(), "In the stack's folder, run `sudo install-web-gate --force` and then `sudo install-systemd`.")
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
		return record, finding.Refuse("state-format", fmt.Sprintf("%s has format version %d, and this switchgate reads version %d", path, sealed.Format, Format),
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
		if _, err := os.Stat(s.fallbackPath()); err == nil {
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
func (s Store) Save(state State) error {
	if err := safefile.MakeDirs(s.Dir(), 0o700); err != nil {
		return err
	}
	return safefile.Write(s.statePath(), seal(state), 0o600)
}

// Fallback returns the closed gate that is loaded when nothing else can be read.
func (s Store) Fallback() (policy.Gate, error) {
	gate, err := unseal[policy.Gate](s.fallbackPath())
	gate.Stack = s.Stack
	return gate.Closed(), err
}

// HasFallback reports whether the stored fallback is the one for gate.
func (s Store) HasFallback(gate policy.Gate) bool {
	stored, _ := os.ReadFile(s.fallbackPath())
	return bytes.Equal(stored, seal(gate.Closed()))
}

// SaveFallback stores the closed form of gate.
func (s Store) SaveFallback(gate policy.Gate) error {
	if err := safefile.MakeDirs(s.Root.fallbackDir(), 0o700); err != nil {
		return err
	}
	return safefile.Write(s.fallbackPath(), seal(gate.Closed()), 0o600)
}

// Gate returns the gate for a state: the settled generation's, covering all that is in use.
func (s Store) Gate(state State) (policy.Gate, error) {
	stored, err := s.Policy(state.Settled().Active())
	return stored.Gate().Covering(state.InUse), err
}

// Policy returns a generation's policy, which admits nothing if there is no generation or it is damaged.
func (s Store) Policy(generation Generation) (policy.Policy, error) {
	stored, err := s.Get[policy.Policy](generation.Policy)
	stored.Stack = s.Stack
	return stored, err
}

const graveyard = ".removed"

// Delete removes all of the stack's state. The rename makes that one step.
func (s Store) Delete() error {
	if err := safefile.Remove(s.fallbackPath()); err != nil {
		return err
	}
	grave := filepath.Join(s.Root.stacksDir(), graveyard)
	if err := os.RemoveAll(grave); err != nil {
		return err
	}
	if err := os.Rename(s.Dir(), grave); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return errors.Join(safefile.SyncDir(s.Root.stacksDir()), os.RemoveAll(grave))
}
