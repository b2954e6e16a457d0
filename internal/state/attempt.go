package state

import (
	"maps"
	"slices"
)

// Attempt is the change of images that a run has set out to make. It is stored before any of them starts.
type Attempt struct {
	Moves Moves `json:"moves"`
	// New names the services that get an image which their data has not seen.
	New []string `json:"new,omitempty"`
	// Generation is added, marked failed, if the run is undone once such an image has run on data.
	Generation Generation `json:"generation"`
}

// Moves says, by service, which image is to take the place of which.
type Moves map[string]Move

// Move changes a service's image, by ID.
type Move struct {
	// From is the image that must have run last, or else the service stays as it is. If it is empty, the service gets the release's image.
	From string `json:"from,omitempty"`
	// To is empty for the image of the release that is deployed.
	To string `json:"to,omitempty"`
}

// Reversed returns the moves that take back an attempt, which may be nil.
func (a *Attempt) Reversed() Moves {
	if a == nil {
		return nil
	}
	reversed := Moves{}
	for service, move := range a.Moves {
		reversed[service] = Move{From: move.To, To: move.From}
	}
	return reversed
}

// Then returns a and a later attempt as one. Either may be nil.
func (a *Attempt) Then(later *Attempt) *Attempt {
	switch {
	case a == nil:
		return later
	case later == nil:
		return a
	}
	both := Attempt{Moves: Moves{}, New: slices.Compact(slices.Sorted(slices.Values(slices.Concat(a.New, later.New)))), Generation: later.Generation}
	if later.Generation.Release == "" {
		both.Generation = a.Generation // A repair deploys no release of its own.
	}
	maps.Copy(both.Moves, a.Moves)
	for service, move := range later.Moves {
		if first, moved := a.Moves[service]; moved && first.To == move.From {
			move.From = first.From
		}
		both.Moves[service] = move
	}
	return &both
}

// Attempt returns what an undo has to take back: an expired change, and then an interrupted run. It is nil if neither deployed.
func (s Snapshot) Attempt() *Attempt {
	var attempt *Attempt
	if s.Expired {
		attempt = s.State.Provisional.Attempt
	}
	if s.State.Pending != nil {
		attempt = attempt.Then(s.State.Pending.Attempt)
	}
	return attempt
}
