package state

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Digest names an object by the SHA-256 of its bytes, so an object never changes and damage always shows.
type Digest string

// DigestOf returns the name of data.
func DigestOf(data []byte) Digest {
	sum := sha256.Sum256(data)
	return Digest(hex.EncodeToString(sum[:]))
}

func (d Digest) valid() bool {
	return len(d) == 2*sha256.Size && strings.Trim(string(d), "0123456789abcdef") == ""
}

// Encode returns the bytes that a record is stored as.
func Encode[T any](record T) []byte {
	data, err := json.Marshal(record)
	if err != nil {
		panic(err) // records are plain data
	}
	return data
}

// Same reports whether two records would be stored as the same bytes.
func Same[T any](a, b T) bool { return bytes.Equal(Encode(a), Encode(b)) }

func (s Store) objectsDir() string { return filepath.Join(s.Dir(), "objects") }

// Path is where an object is stored.
func (s Store) Path(digest Digest) string {
	return filepath.Join(s.objectsDir(), string(digest)+".json")
}

// Put stores an object, or repairs it.
func (s Store) Put(data []byte) error {
	if s.Has(data) {
		return nil
	}
	return write(s.Path(DigestOf(data)), data)
}

// Has reports whether an object is stored whole.
func (s Store) Has(data []byte) bool {
	stored, _ := os.ReadFile(s.Path(DigestOf(data)))
	return bytes.Equal(stored, data)
}

// Read returns an object's verified bytes.
func (s Store) Read(digest Digest) ([]byte, error) {
	if !digest.valid() {
		return nil, &Damaged{s.Dir(), "it names an object that cannot exist"}
	}
	data, err := os.ReadFile(s.Path(digest))
	if err != nil {
		return nil, &Damaged{s.Path(digest), "it cannot be read"}
	} else if DigestOf(data) != digest {
		return nil, &Damaged{s.Path(digest), "its checksum does not match"}
	}
	return data, nil
}

// Get decodes an object. The empty digest gives the zero value.
func (s Store) Get[T any](digest Digest) (record T, err error) {
	if digest == "" {
		return record, nil
	}
	data, err := s.Read(digest)
	if err != nil {
		return record, err
	}
	if json.Unmarshal(data, &record) != nil {
		var none T
		return none, &Damaged{s.Path(digest), "it is not the kind of record expected"}
	}
	return record, nil
}

// Prune deletes every object but those named. It goes by the directory's own entries, never by a stored path.
func (s Store) Prune(keep []Digest) {
	entries, _ := os.ReadDir(s.objectsDir())
	for _, entry := range entries {
		if !slices.Contains(keep, Digest(strings.TrimSuffix(entry.Name(), ".json"))) {
			_ = os.Remove(filepath.Join(s.objectsDir(), entry.Name())) // the next run tries again
		}
	}
}
