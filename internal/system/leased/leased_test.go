package leased

import (
	"os"
	"path/filepath"
	"testing"
)

func TestLeaseEndsWithAnyEdit(t *testing.T) {
	file := File{Path: filepath.Join(t.TempDir(), "a.service.d", "x.conf"), Body: []byte("[Unit]\n")}
	expect := func(when string, f File, want Status, err error) {
		t.Helper()
		if got := f.Status(); err != nil || got != want {
			t.Fatalf("%s: status %d, want %d (%v)", when, got, want, err)
		}
	}
	expect("at first", file, Absent, nil)
	expect("once written", file, Current, file.Write())
	expect("to a later release", File{Path: file.Path, Body: []byte("[Service]\n")}, Outdated, nil)
	expect("after an edit", file, Foreign, os.WriteFile(file.Path, append(sign(file.Body), '#'), 0o644))
	expect("after removal", file, Absent, file.Remove())
	if _, err := os.Stat(filepath.Dir(file.Path)); err == nil {
		t.Error("the empty drop-in directory stays")
	}

	link := File{Path: file.Path, Target: "/dev/null"}
	expect("a link", link, Current, link.Write())
	expect("a masked unit", file, Foreign, nil)
	expect("written over the mask", file, Current, file.Write())
}
