package state

import (
	"path/filepath"
	"slices"
	"time"

	"switchgate/internal/system/safefile"
)

// Ran is what has run on a stack's data, whoever started it. It belongs to no generation, since data is never rolled back.
type Ran struct {
	Services map[string]LastRun `json:"services"`
	// Seen lists the containers that are accounted for. A restart of one of them is no news.
	Seen []string `json:"seen,omitempty"`
	// Unwatched means that the watcher has ended while Docker ran on.
	Unwatched bool `json:"unwatched,omitempty"`
}

// LastRun is the newest container of a service that has started.
type LastRun struct {
	// Images is the IDs that the service has had, oldest first. Going back to one drops those after it.
	Images []string `json:"images"`
	// Order is higher for the service whose image changed later.
	Order int `json:"order"`
	// Name is what the user calls the image, and Named is the ID that the name had when we last looked.
	Name  string `json:"name"`
	Named string `json:"named,omitempty"`
	// Volumes and Binds are what it can write to.
	Volumes []string `json:"volumes,omitempty"`
	Binds   []string `json:"binds,omitempty"`
	// Made is when the container was made.
	Made time.Time `json:"made,omitzero"`
	// ByHand means that plain Compose made it, perhaps from edited files.
	ByHand bool `json:"by_hand,omitempty"`
	// Completed means that it was a job, and succeeded.
	Completed bool `json:"completed,omitempty"`
	// Stopped is the start of the last run that a signal from Docker has ended. A server exits 0 too, when it is stopped.
	Stopped time.Time `json:"stopped,omitzero"`
	// Unsure means that another image may have run since, in a container that came and went unseen.
	Unsure bool `json:"unsure,omitempty"`
}

// Image returns the ID that ran last, or "" if none has.
func (l LastRun) Image() string {
	if len(l.Images) == 0 {
		return ""
	}
	return l.Images[len(l.Images)-1]
}

// HasData reports whether the service writes to anything that outlasts its container.
func (l LastRun) HasData() bool { return len(l.Volumes)+len(l.Binds) > 0 }

func (s Store) ranPath() string { return filepath.Join(s.Dir(), "ran.json") }

// Ran returns what SaveRan stored. With no record, only the containers that are there can tell.
func (s Store) Ran() Ran {
	ran, _ := unseal[Ran](s.ranPath())
	return ran
}

// SaveRan replaces the record. It needs NotesMutex.
func (s Store) SaveRan(ran Ran) error { return safefile.Write(s.ranPath(), seal(ran), 0o600) }

// WroteTo reports whether any of the volumes or paths is among the service's data.
func (l LastRun) WroteTo(places ...string) bool {
	return slices.ContainsFunc(places, func(place string) bool { return slices.Contains(l.Volumes, place) || slices.Contains(l.Binds, place) })
}

// HasPassed reports whether the service had that image, and has since gone on to another.
func (l LastRun) HasPassed(id string) bool { return id != l.Image() && slices.Contains(l.Images, id) }
