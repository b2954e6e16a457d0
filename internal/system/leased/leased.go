// Package leased manages files that are ours only for as long as nobody else edits them.
//
// Each file carries the checksum of what we wrote, so its lease needs no other record and no crash can lose it.
package leased

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"switchgate/internal/system/safefile"
)

// BackupDir keeps what --force replaced.
const BackupDir = "/var/backups/switchgate"

// File is a text file with # comments, or with Target a symlink.
type File struct {
	Path   string
	Body   []byte
	Target string
}

// Status is what is at a File's path.
type Status int

// The statuses.
const (
	Absent   Status = iota
	Current         // exactly the File
	Outdated        // written by us and untouched since, with another body
	Foreign         // written or edited by someone else
)

func sign(body []byte) []byte {
	header := fmt.Sprintf("# Written by switchgate; use a drop-in to change it. sha256:%x\n", sha256.Sum256(body))
	return append([]byte(header), body...)
}

// Status looks at the path without following a link there.
func (f File) Status() Status {
	info, err := os.Lstat(f.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return Absent
	}
	if f.Target != "" {
		if target, _ := os.Readlink(f.Path); target == f.Target {
			return Current
		}
		return Foreign
	}
	if err != nil || !info.Mode().IsRegular() {
		return Foreign
	}
	content, _ := os.ReadFile(f.Path)
	_, body, _ := bytes.Cut(content, []byte("\n"))
	switch {
	case !bytes.Equal(content, sign(body)):
		return Foreign
	case !bytes.Equal(body, f.Body) || info.Mode().Perm() != 0o644:
		return Outdated
	}
	return Current
}

// Write puts the file in place, whatever is there.
func (f File) Write() error {
	if err := safefile.MakeDirs(filepath.Dir(f.Path), 0o755); err != nil {
		return err
	}
	if f.Target == "" {
		return safefile.Write(f.Path, sign(f.Body), 0o644)
	}
	if err := safefile.Remove(f.Path); err != nil {
		return err
	}
	if err := os.Symlink(f.Target, f.Path); err != nil {
		return err
	}
	return safefile.SyncDir(filepath.Dir(f.Path))
}

// Remove deletes the file, and its drop-in or wants directory if that is then empty.
func (f File) Remove() error {
	err := safefile.Remove(f.Path)
	if dir := filepath.Dir(f.Path); strings.HasSuffix(dir, ".wants") || strings.HasSuffix(dir, ".service.d") {
		_ = os.Remove(dir) // fails while it holds anything
	}
	return err
}

// BackUp keeps a copy of what is at the path.
func (f File) BackUp() error {
	content, err := os.ReadFile(f.Path)
	if target, linkErr := os.Readlink(f.Path); linkErr == nil {
		content, err = []byte("symlink to "+target+"\n"), nil
	}
	if err != nil {
		return err
	}
	return Keep(filepath.Base(f.Path), content)
}

// Keep stores content in BackupDir under name and the time.
func Keep(name string, content []byte) error {
	if err := safefile.MakeDirs(BackupDir, 0o700); err != nil {
		return err
	}
	return safefile.Write(filepath.Join(BackupDir, name+"."+time.Now().UTC().Format("20060102T150405.000000Z")), content, 0o600)
}
