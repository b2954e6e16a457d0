package state

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"switchgate/internal/release/bindmount"
	"switchgate/internal/system/safefile"
)

// Provisional is a change that reverts to Before unless it is confirmed.
type Provisional struct {
	Before   Ledger           `json:"before"`
	Dirs     []bindmount.Need `json:"dirs,omitempty"`
	Attempt  *Attempt         `json:"attempt,omitempty"`
	Deadline time.Time        `json:"deadline"` // This is for people. Setting the clock must not move the real one.
	Boot     string           `json:"boot"`
	Uptime   time.Duration    `json:"uptime"`
	Timer    string           `json:"timer"`
}

// SetDeadline starts the time that is left to confirm.
func (p *Provisional) SetDeadline(within time.Duration) {
	p.Deadline, p.Boot, p.Uptime = time.Now().Add(within).UTC().Truncate(time.Second), bootID(), Uptime()+within
}

// Overdue reports whether the time has run out, or the host has restarted.
func (p *Provisional) Overdue() bool { return p != nil && (p.Boot != bootID() || Uptime() >= p.Uptime) }

func confirmationName(timer string) string { return timer + ".confirmed" }

// Confirm stops the clock without any lock. The next run that has the stack's lock makes the change final.
// If only the disk refuses, the confirmation holds until the next boot.
func (s Store) Confirm(p Provisional) error {
	name := confirmationName(p.Timer)
	_ = write(filepath.Join(s.runDir(), name), nil) // The copy on disk is enough by itself.
	return s.writeInReserve(name, nil)
}

// Confirmed reports whether Confirm has been called for a change, which may be nil.
func (s Store) Confirmed(p *Provisional) bool {
	return p != nil && slices.ContainsFunc(s.copiesOf(confirmationName(p.Timer)), exists)
}

// ForgetConfirmation removes what Confirm wrote.
func (s Store) ForgetConfirmation(timer string) error { return s.removeCopies(confirmationName(timer)) }

// copiesOf returns the paths of a record that is kept both on disk and under /run.
func (s Store) copiesOf(name string) []string {
	return []string{filepath.Join(s.Dir(), name), filepath.Join(s.runDir(), name)}
}

func (s Store) removeCopies(name string) error {
	var errs []error
	for _, path := range s.copiesOf(name) {
		errs = append(errs, safefile.Remove(path))
	}
	return errors.Join(errs...)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func bootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
}

// Uptime is a clock that all processes share, and that nobody can set.
func Uptime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // This cannot fail for that clock.
	return time.Duration(now.Nano())
}
