package state

import (
	"bytes"
	"os"
	"path/filepath"

	"switchgate/internal/gate/policy"
	"switchgate/internal/system/safefile"
)

// The fallback is a stack's gate with nobody admitted, which is loaded when its state is damaged.
// One copy is on disk apart from the state. The other follows each load, and lasts until the next boot.
const fallbackSuffix = ".closed.json"

func (s Store) fallbackPath() string {
	return filepath.Join(s.Root.fallbackDir(), s.Stack+fallbackSuffix)
}

func (s Store) loadedPath() string { return filepath.Join(s.runDir(), "loaded"+fallbackSuffix) }

func (s Store) fallback() (policy.Gate, error) {
	gate, err := unseal[policy.Gate](s.loadedPath())
	if err != nil {
		gate, err = unseal[policy.Gate](s.fallbackPath())
	}
	gate.Stack = s.Stack
	return gate.Closed(), err
}

// StoredFallback returns the copy on disk, or nil if that is missing or damaged.
func (s Store) StoredFallback() *policy.Gate {
	gate, err := unseal[policy.Gate](s.fallbackPath())
	if err != nil {
		return nil
	}
	return &gate
}

// SaveFallback stores the closed form of gate.
func (s Store) SaveFallback(gate policy.Gate) error {
	return write(s.fallbackPath(), seal(gate.Closed()))
}

// RememberLoaded notes that the snapshot's gate is in the kernel, so that no later load opens the stack if all its files are lost.
func (s Snapshot) RememberLoaded() {
	path := s.Store.loadedPath()
	switch {
	case s.Damage != nil:
	case s.State.Current == 0:
		_ = os.Remove(path)
	default:
		closed := seal(s.Gate().Closed())
		if stored, _ := os.ReadFile(path); !bytes.Equal(stored, closed) {
			_ = write(path, closed) // The copy on disk remains.
		}
	}
}

func write(path string, data []byte) error {
	if err := safefile.MakeDirs(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return safefile.Write(path, data, 0o600)
}
