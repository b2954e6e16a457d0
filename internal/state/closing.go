package state

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"switchgate/internal/gate/policy"
	"switchgate/internal/system/safefile"
)

// Closing is access that a run has taken away, and that no generation records yet.
// Each has a file of its own, so it needs no lock, and no other run's commit can overwrite it.
type Closing struct {
	Name       string            `json:"-"`
	Revocation policy.Revocation `json:"revocation"`
	User       string            `json:"user"`
	Boot       string            `json:"boot"`
	PID        int               `json:"pid"`

	// Abandoned means that its run has ended, so recovery has to make it a generation.
	Abandoned bool `json:"-"`
	// OnDisk means that it outlasts a boot.
	OnDisk bool `json:"-"`

	damaged bool
}

const closingPrefix = "closing-"

// NewClosing returns a closing that belongs to this process, and revokes nothing yet.
func NewClosing(user string) Closing {
	name := fmt.Sprintf("%s%d-%d.json", closingPrefix, time.Now().UnixNano(), os.Getpid())
	return Closing{Name: name, User: user, Boot: bootID(), PID: os.Getpid()}
}

// BeginClosing puts a closing in force for every later load of the gate. It waits for the disk only if /run is full.
func (s Store) BeginClosing(closing Closing) error {
	if write(filepath.Join(s.runDir(), closing.Name), seal(closing)) == nil {
		return nil
	}
	return s.KeepClosing(closing)
}

// KeepClosing makes a closing outlast a boot.
func (s Store) KeepClosing(closing Closing) error {
	return s.writeInReserve(closing.Name, seal(closing))
}

// ForgetClosing removes a closing, once a generation records it or replaces it.
func (s Store) ForgetClosing(name string) error { return s.removeCopies(name) }

func (s Store) closings() ([]Closing, error) {
	var closings []Closing
	for _, dir := range []string{s.Dir(), s.runDir()} {
		entries, err := entriesOf(dir)
		if err != nil {
			return nil, &Damaged{dir, "it cannot be listed"}
		}
		for _, entry := range entries {
			name := entry.Name()
			isClosing := strings.HasPrefix(name, closingPrefix) && strings.HasSuffix(name, ".json")
			if !isClosing || slices.ContainsFunc(closings, func(known Closing) bool { return known.Name == name }) {
				continue
			}
			closing, err := unseal[Closing](filepath.Join(dir, name))
			if errors.Is(err, fs.ErrNotExist) {
				continue
			} else if err != nil {
				closing = Closing{User: "root", damaged: true}
			}
			closing.Name, closing.OnDisk = name, dir == s.Dir()
			closing.Abandoned = closing.Boot != bootID() || errors.Is(unix.Kill(closing.PID, 0), unix.ESRCH)
			closings = append(closings, closing)
		}
	}
	return closings, nil
}

// reserveSize holds a closing of some 10,000 sources, or a smaller one and the generation that follows it.
const reserveSize = 256 << 10

func (s Store) reservePath() string { return filepath.Join(s.Dir(), "reserve") }

// Reserve sets space aside for a closing on a full disk. If there is none to be had, the next call tries again.
func (s Store) Reserve() {
	if info, err := os.Stat(s.reservePath()); err == nil && info.Size() >= reserveSize {
		return
	}
	if file, err := os.OpenFile(s.reservePath(), os.O_WRONLY|os.O_CREATE, 0o600); err == nil {
		_ = unix.Fallocate(int(file.Fd()), 0, 0, reserveSize)
		file.Close()
	}
}

// ReleaseReserve frees the space that Reserve set aside.
func (s Store) ReleaseReserve() { _ = os.Remove(s.reservePath()) }

func (s Store) writeInReserve(name string, data []byte) error {
	path := filepath.Join(s.Dir(), name)
	err := safefile.Write(path, data, 0o600)
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		s.ReleaseReserve()
		err = safefile.Write(path, data, 0o600)
	}
	return err
}
