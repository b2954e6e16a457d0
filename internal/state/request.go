package state

import (
	"path/filepath"
	"time"

	"switchgate/internal/gate/policy"
	"switchgate/internal/system/safefile"
)

// Request is the policy that a command asked for. Runs get a stack's lock in any order, so this is how one learns of a newer one.
type Request struct {
	// Began is the host's uptime when the command started.
	Began  time.Duration `json:"began"`
	Policy policy.Policy `json:"policy"`
}

func (s Store) requestPath() string { return filepath.Join(s.runDir(), "request.json") }

// LatestRequest returns the newest request since the boot, or the zero value.
func (s Store) LatestRequest() Request {
	request, _ := unseal[Request](s.requestPath())
	return request
}

// NoteRequest stores a request, unless there is a newer one or the stack has no gate.
func (s Store) NoteRequest(request Request) {
	if request.Began > s.LatestRequest().Began {
		_ = safefile.Write(s.requestPath(), seal(request), 0o600) // Closings protect what is in force without it.
	}
}
