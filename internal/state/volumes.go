package state

import (
	"path/filepath"

	"switchgate/internal/system/safefile"
)

// Volume is an anonymous volume, and where a container of the stack last had it.
type Volume struct {
	Service string `json:"service"`
	Replica int    `json:"replica"`
	Name    string `json:"name"`
	Target  string `json:"target"`
}

const volumesFile = "volumes.json"

func (s Store) volumesPath() string { return filepath.Join(s.Dir(), volumesFile) }

// Volumes returns what SaveVolumes stored. It belongs to no generation, since data is never rolled back.
func (s Store) Volumes() []Volume {
	volumes, _ := unseal[[]Volume](s.volumesPath()) // with no record, Compose makes new volumes, as it would by itself
	return volumes
}

// SaveVolumes replaces the record. It needs NotesMutex.
func (s Store) SaveVolumes(volumes []Volume) error {
	return safefile.Write(s.volumesPath(), seal(volumes), 0o600)
}
