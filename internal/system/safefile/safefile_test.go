package safefile

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/sys/unix"
)

func TestWriteReplacesALinkAndSetsTheMode(t *testing.T) {
	dir := t.TempDir()
	victim, path := filepath.Join(dir, "victim"), filepath.Join(dir, "file")
	if err := errors.Join(os.WriteFile(victim, []byte("theirs"), 0o644), os.Symlink(victim, path), os.Symlink(victim, filepath.Join(dir, DraftName("file")))); err != nil {
		t.Fatal(err)
	}
	if _, err := Open(path, unix.O_RDONLY); !errors.Is(err, unix.ELOOP) {
		t.Errorf("Open follows a link: %v", err)
	}
	if err := Write(path, []byte("ours"), 0o600); err != nil {
		t.Fatal(err)
	}
	theirs, _ := os.ReadFile(victim)
	if info, _ := os.Lstat(path); info.Mode() != 0o600 || string(theirs) != "theirs" {
		t.Errorf("mode %v, and the link's target holds %q", info.Mode(), theirs)
	}
}

func TestFailedWriteLeavesTheOldFileAlone(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	if err := Write(path, []byte("old"), 0o600); err != nil {
		t.Fatal(err)
	}
	err := WriteFrom(path, io.MultiReader(strings.NewReader("half"), iotest.ErrReader(unix.ENOSPC)), 0o600, Self())
	content, _ := os.ReadFile(path)
	if entries, _ := os.ReadDir(filepath.Dir(path)); !errors.Is(err, unix.ENOSPC) || string(content) != "old" || len(entries) != 1 {
		t.Errorf("error %v, content %q, entries %v", err, content, entries)
	}
}
