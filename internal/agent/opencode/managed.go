package opencode

import (
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"switchgate/internal/agent/workspace"
	"switchgate/internal/output/printable"
	"switchgate/internal/output/rule"
	"switchgate/internal/system/safefile"
)

var (
	//go:embed strict.json
	strictConfig []byte
	//go:embed guard.js
	guardPlugin []byte
)

const (
	configName     = "opencode.json"
	guardPath      = "plugins/00-switchgate-guard.js"
	largestManaged = 16 << 20
	managedFolders = "plugins tools agents commands skills"
	// None of these settings grants a permission or names a program.
	managedSettings = "$schema model small_model provider enabled_providers disabled_providers default_agent compaction"
)

// managedFiles is the new contents of the config directory, by relative path.
type managedFiles map[string][]byte

// readManaged returns the strict config and the guard, along with what the operator keeps in dir.
func readManaged(dir string) (managedFiles, error) {
	files := managedFiles{}
	if dir != "" {
		if err := files.readTree(dir); err != nil {
			return nil, err
		}
	}
	config, err := mergeConfig(files[configName])
	if err != nil {
		return nil, refuseManaged(filepath.Join(dir, configName), err.Error(), "Use plain JSON, with only these keys: "+managedSettings+".")
	}
	files[configName], files[guardPath] = config, guardPlugin
	return files, nil
}

func (m managedFiles) readTree(dir string) error {
	left := int64(largestManaged)
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return refuseManaged(path, "cannot be read", "Mount it, readable by the runtime user.")
		}
		name, _ := filepath.Rel(dir, path)
		switch top, _, _ := strings.Cut(name, "/"); {
		case entry.Type()&fs.ModeSymlink != 0:
			return refuseManaged(path, "is a symlink", "Put the file itself there.")
		case unix.Access(path, unix.W_OK) == nil:
			return refuseManaged(path, "can be written by the agent", "Mount the managed directory with `read_only: true`.")
		case top != "." && top != configName && !slices.Contains(strings.Fields(managedFolders), top):
			return refuseManaged(path, "is nothing that OpenCode would load", "Keep only "+configName+" and these folders there: "+managedFolders+".")
		case entry.IsDir():
			return nil
		}
		file, err := safefile.Open(path, unix.O_RDONLY)
		if err != nil {
			return err
		}
		defer file.Close()
		if m[name], err = workspace.ReadRegular(file, left); err != nil {
			return refuseManaged(path, err.Error(), "Keep regular files there, of 16 MiB in all.")
		}
		left -= int64(len(m[name]))
		return nil
	})
}

// mergeConfig keeps nested objects as text, because the order of permission rules matters.
func mergeConfig(own []byte) ([]byte, error) {
	var strict, settings map[string]json.RawMessage
	if err := json.Unmarshal(strictConfig, &strict); err != nil {
		return nil, err
	}
	if own != nil && json.Unmarshal(own, &settings) != nil {
		return nil, errors.New("is not a JSON object")
	}
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		if !slices.Contains(strings.Fields(managedSettings), key) {
			return nil, fmt.Errorf("sets %s, which strict mode does not leave open", printable.Text(key))
		}
		strict[key] = settings[key]
	}
	return json.MarshalIndent(strict, "", "  ")
}

// install writes into a purged directory. It does not wait for the disk, since every start writes again.
func (m managedFiles) install(configDir string) error {
	for name, content := range m {
		path := filepath.Join(configDir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return err
		}
		if err := os.WriteFile(path, content, 0o600); err != nil {
			return err
		}
	}
	return nil
}

func refuseManaged(path, reason, fix string) error {
	return rule.OpenCodeManaged.Refuse(printable.Text(path)+" "+reason, fix)
}
