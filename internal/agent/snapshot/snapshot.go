// Package snapshot hashes a worktree into Switchyard's manifest, and copies it in the same pass.
package snapshot

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"switchgate/internal/system/safefile"
)

// Manifest is the SHA-256 of a tree's regular files, without the top-level .git, in byte order of path.
// Each file adds its path, its Git mode (4 bytes) and its size (8 bytes), each after an 8-byte length,
// and then its contents. Numbers are big-endian.
type Manifest [sha256.Size]byte

func (m Manifest) String() string { return hex.EncodeToString(m[:]) }

// ParseManifest reads what String wrote.
func ParseManifest(text string) (Manifest, error) {
	sum, err := hex.DecodeString(text)
	if err != nil || len(sum) != sha256.Size {
		return Manifest{}, errors.New("is not 64 hexadecimal digits")
	}
	return Manifest(sum), nil
}

// Limits bounds a tree. Directories count as files.
type Limits struct{ Files, Bytes int64 }

// The limits that apply by default, and the highest that may be set.
var (
	DefaultLimits = Limits{Files: 10_000, Bytes: 256 << 20}
	HighestLimits = Limits{Files: 100_000, Bytes: 1 << 30}
)

// Hash returns the manifest of source. It refuses symlinks, special files and nested repositories.
func Hash(ctx context.Context, source *os.File, limits Limits) (Manifest, error) {
	tree, err := list(ctx, source, limits.Files)
	if err != nil {
		return Manifest{}, err
	}
	return (&pass{source: source, limit: limits.Bytes}).run(ctx, tree.files)
}

// Snapshot is a private copy of a tree.
type Snapshot struct {
	Dir      string
	Files    []string // relative paths, in byte order
	Manifest Manifest
}

// Take copies source to dir, which must not exist, and refuses what Hash refuses. Each byte is read once,
// so the manifest describes the copy even if source changes meanwhile. The caller removes dir.
func Take(ctx context.Context, source *os.File, dir string, limits Limits) (Snapshot, error) {
	tree, err := list(ctx, source, limits.Files)
	if err != nil {
		return Snapshot{}, err
	}
	if err := os.Mkdir(dir, 0o700); err != nil {
		return Snapshot{}, err
	}
	target, err := safefile.Open(dir, unix.O_PATH|unix.O_DIRECTORY)
	if err != nil {
		return Snapshot{}, err
	}
	defer target.Close()
	for _, path := range tree.directories {
		if err := unix.Mkdirat(int(target.Fd()), path, 0o755); err != nil {
			return Snapshot{}, unusable(path, err)
		}
	}
	manifest, err := (&pass{source: source, target: target, limit: limits.Bytes}).run(ctx, tree.files)
	return Snapshot{dir, tree.files, manifest}, err
}

// Remove deletes dir, even where a command has made directories read-only. Nothing may still run in it.
func Remove(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	// WalkDir visits a directory before it reads it, and follows no link.
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	return os.RemoveAll(dir)
}
