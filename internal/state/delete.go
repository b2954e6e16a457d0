package state

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"switchgate/internal/system/safefile"
)

// The folders in a stack's directory that its containers mount from.
const (
	ConfigsFolder = "services"
	CopiesFolder  = "files"
)

const (
	graveyard = ".removed"
	// uninstalledFile marks a directory that holds only what outlasts an uninstall.
	uninstalledFile = "UNINSTALLED"
	uninstalledText = "This stack is uninstalled. What is here names its anonymous volumes for the next install, or is mounted by its containers.\n"
)

func (s Store) uninstalled() bool {
	return exists(filepath.Join(s.Dir(), uninstalledFile)) && !exists(s.statePath())
}

// Delete removes the stack's state, apart from the names of its anonymous volumes. With keepMounts, what its containers mount stays too.
func (s Store) Delete(keepMounts bool) error {
	if err := errors.Join(os.RemoveAll(s.runDir()), safefile.Remove(s.fallbackPath())); err != nil {
		return err
	}
	keep := []string{volumesFile}
	if keepMounts {
		keep = append(keep, ConfigsFolder, CopiesFolder)
	}
	if slices.ContainsFunc(keep, func(name string) bool { return exists(filepath.Join(s.Dir(), name)) }) {
		return s.deleteAllBut(keep)
	}
	return s.deleteAll()
}

// deleteAll is one step, thanks to the rename.
func (s Store) deleteAll() error {
	if _, err := os.Lstat(s.Dir()); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	grave := filepath.Join(s.Root.stacksDir(), graveyard)
	if err := os.RemoveAll(grave); err != nil {
		return err
	}
	if err := os.Rename(s.Dir(), grave); err != nil {
		return err
	}
	return errors.Join(safefile.SyncDir(s.Root.stacksDir()), os.RemoveAll(grave))
}

// deleteAllBut removes the state last, so that recovery finishes a deletion that was cut short.
func (s Store) deleteAllBut(keep []string) error {
	entries, err := os.ReadDir(s.Dir())
	for _, entry := range entries {
		if path := filepath.Join(s.Dir(), entry.Name()); path != s.statePath() && !slices.Contains(keep, entry.Name()) {
			err = errors.Join(err, os.RemoveAll(path))
		}
	}
	if err != nil {
		return err
	}
	if err := safefile.Write(filepath.Join(s.Dir(), uninstalledFile), []byte(uninstalledText), 0o600); err != nil {
		return err
	}
	return safefile.Remove(s.statePath())
}
