// Package systemd drives the service manager over D-Bus.
package systemd

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/dbus"
	godbus "github.com/godbus/dbus/v5"

	"switchgate/internal/output/finding"
	"switchgate/internal/output/rule"
	"switchgate/internal/system/run"
)

// UnitDir is where an administrator's units live.
const UnitDir = "/etc/systemd/system"

// Manager connects on first use, so that a run with nothing to do never pays for it.
type Manager struct {
	conn *dbus.Conn
}

// Connect makes sure that systemd answers.
func (m *Manager) Connect() error {
	if m.conn != nil && m.conn.Connected() {
		return nil
	}
	// Not the run's context: cancelling that would disconnect us before the undo.
	conn, err := dbus.NewSystemConnectionContext(context.Background())
	if err != nil {
		return &finding.NoVerdict{Dependency: "connecting to systemd over D-Bus", Cause: err, Fix: "switchgate needs systemd. Run: sudo systemctl start dbus"}
	}
	m.conn = conn
	return nil
}

// Close disconnects.
func (m *Manager) Close() {
	if m.conn != nil {
		m.conn.Close()
	}
}

// ActiveState returns "active", "inactive", "activating", "failed" and so on.
func (m *Manager) ActiveState(ctx context.Context, unit string) (string, error) {
	status, err := m.status(ctx, unit)
	return status.ActiveState, err
}

// AboutToRestart reports whether systemd has a restart of the unit queued, and has not stopped it yet.
func (m *Manager) AboutToRestart(ctx context.Context, unit string) bool {
	status, _ := m.status(ctx, unit) // with no answer, it is not known to be
	return status.JobType == "restart"
}

// AboutToStop is AboutToRestart for a stop too. No answer counts as one, since a shutdown stops D-Bus as well.
func (m *Manager) AboutToStop(ctx context.Context, unit string) bool {
	status, err := m.status(ctx, unit)
	return err != nil || status.JobType == "restart" || status.JobType == "stop"
}

func (m *Manager) status(ctx context.Context, unit string) (dbus.UnitStatus, error) {
	if err := m.Connect(); err != nil {
		return dbus.UnitStatus{}, err
	}
	units, err := m.conn.ListUnitsByNamesContext(ctx, []string{unit})
	if err != nil || len(units) != 1 {
		return dbus.UnitStatus{}, fmt.Errorf("ask systemd about %s: %w", unit, err)
	}
	return units[0], nil
}

// Start starts a unit and waits for the result.
func (m *Manager) Start(ctx context.Context, unit string) error {
	return m.await(ctx, "start", unit, (*dbus.Conn).StartUnitContext)
}

// Restart restarts a unit and waits for the result.
func (m *Manager) Restart(ctx context.Context, unit string) error {
	return m.await(ctx, "restart", unit, (*dbus.Conn).RestartUnitContext)
}

// Stop stops a unit if it is there, and forgets that it ever failed.
func (m *Manager) Stop(ctx context.Context, unit string) error {
	state, err := m.ActiveState(ctx, unit)
	if err != nil || state == "inactive" {
		return err
	}
	if state != "failed" {
		err = m.await(ctx, "stop", unit, (*dbus.Conn).StopUnitContext)
	}
	_ = m.conn.ResetFailedUnitContext(ctx, unit) // a unit that stopped cleanly may be unloaded already
	return err
}

// CancelStart queues a stop of the unit if it is starting. Restart= does not apply to a unit that has been told to stop.
func (m *Manager) CancelStart(ctx context.Context, unit string) error {
	state, err := m.ActiveState(ctx, unit)
	if err != nil || state != "activating" {
		return err
	}
	_, err = m.conn.StopUnitContext(ctx, unit, "replace", nil)
	return err
}

// ForgetFailure clears a unit's failed state, and the count of starts that its start limit goes by.
func (m *Manager) ForgetFailure(ctx context.Context, unit string) error {
	if err := m.Connect(); err != nil {
		return err
	}
	err := m.conn.ResetFailedUnitContext(ctx, unit)
	refusal, refused := errors.AsType[godbus.Error](err)
	if err == nil || refused && refusal.Name == "org.freedesktop.systemd1.NoSuchUnit" {
		return nil // A unit that is not loaded has nothing to forget.
	}
	return fmt.Errorf("reset %s: %w", unit, err)
}

// Trigger starts a unit without waiting for it.
func (m *Manager) Trigger(ctx context.Context, unit string) error {
	if err := m.Connect(); err != nil {
		return err
	}
	_, err := m.conn.StartUnitContext(ctx, unit, "replace", nil)
	return err
}

type job func(conn *dbus.Conn, ctx context.Context, unit, mode string, done chan<- string) (int, error)

func (m *Manager) await(ctx context.Context, verb, unit string, queue job) error {
	if err := m.Connect(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	done := make(chan string, 1)
	if _, err := queue(m.conn, ctx, unit, "replace", done); err != nil {
		return fmt.Errorf("%s %s: %w", verb, unit, err)
	}
	select {
	case <-ctx.Done():
		return fmt.Errorf("%s %s: %w", verb, unit, context.Cause(ctx))
	case result := <-done:
		if result != "done" {
			return rule.UnitFailed.Refuse(fmt.Sprintf("systemd could not %s %s (%s)", verb, unit, result), "See why with: journalctl -u "+unit)
		}
		return nil
	}
}

// Reload makes systemd read its unit files again.
func (m *Manager) Reload(ctx context.Context) error {
	if err := m.Connect(); err != nil {
		return err
	}
	if err := m.conn.ReloadContext(ctx); err != nil {
		return fmt.Errorf("reload systemd: %w", err)
	}
	return nil
}

// ReloadLater hands the reload to systemd itself, for changes that nothing in this run depends on.
func (m *Manager) ReloadLater(ctx context.Context) error {
	systemctl, err := run.Find("systemctl")
	if err != nil {
		return err
	}
	return m.Spawn(ctx, "switchgate-reload", "switchgate: load changed units", systemctl, "daemon-reload")
}

// Spawn has systemd run a command once, outside the caller's sandbox, and does not wait for it.
func (m *Manager) Spawn(ctx context.Context, name, description string, command ...string) error {
	return m.transient(ctx, fmt.Sprintf("%s-%d.service", name, time.Now().UnixMilli()), service(description, command...))
}

// StartTimer has a timer run command after delay, until it succeeds. The timer outlives this process, but not a reboot.
func (m *Manager) StartTimer(ctx context.Context, timer, description string, delay time.Duration, command ...string) error {
	type elapsed struct {
		Base         string
		Microseconds uint64
	}
	type date struct{ Base, When string }
	// A daemon-reload starts OnActiveSec afresh, and setting the clock moves OnCalendar. One of the two is on time.
	when := time.Now().Add(delay + time.Second).UTC().Format(time.DateTime + " UTC")
	return m.transient(ctx, timer, []dbus.Property{
		dbus.PropDescription(description),
		property("TimersMonotonic", []elapsed{{"OnActiveSec", uint64(delay.Microseconds())}}),
		property("TimersCalendar", []date{{"OnCalendar", when}}),
		property("AccuracyUSec", uint64(1000)),
		property("RemainAfterElapse", false),
	}, dbus.PropertyCollection{
		Name:       strings.TrimSuffix(timer, ".timer") + ".service",
		Properties: append(service(description, command...), property("Restart", "on-failure"), property("RestartUSec", uint64(10*time.Second/time.Microsecond))),
	})
}

func property[T any](name string, value T) dbus.Property {
	return dbus.Property{Name: name, Value: godbus.MakeVariant(value)}
}

func service(description string, command ...string) []dbus.Property {
	return []dbus.Property{dbus.PropDescription(description), dbus.PropExecStart(command, false), property("CollectMode", "inactive-or-failed")}
}

func (m *Manager) transient(ctx context.Context, unit string, properties []dbus.Property, with ...dbus.PropertyCollection) error {
	if err := m.Connect(); err != nil {
		return err
	}
	if _, err := m.conn.StartTransientUnitAux(ctx, unit, "replace", properties, with, nil); err != nil {
		return fmt.Errorf("start %s: %w", unit, err)
	}
	return nil
}
