package systemd

import (
	"context"

	godbus "github.com/godbus/dbus/v5"
)

// execRecord is how systemd describes a service's command, and its last run.
type execRecord struct {
	Path                               string
	Args                               []string
	IgnoresFailure                     bool
	Began, BeganSinceBoot              uint64
	Ended, EndedSinceBoot              uint64
	PID                                uint32
	HowItEnded, ExitStatusOrSignalCode int32
}

// FailedBeforeStart reports whether the last run of program, as an ExecStartPre= of the service, is known to have failed.
func (m *Manager) FailedBeforeStart(ctx context.Context, service, program string) bool {
	if m.Connect() != nil {
		return false
	}
	commands, err := m.conn.GetServicePropertyContext(ctx, service, "ExecStartPre")
	if err != nil {
		return false
	}
	var records []execRecord
	if godbus.Store([]any{commands.Value.Value()}, &records) != nil {
		return false
	}
	for _, record := range records {
		if record.Path == program && record.ExitStatusOrSignalCode != 0 {
			return true
		}
	}
	return false
}
