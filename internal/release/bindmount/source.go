package bindmount

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"switchgate/internal/output/printable"
	"switchgate/internal/output/rule"

	"github.com/compose-spec/compose-go/v2/types"
)

// Source is a host path that a container mounts, and where it led when it was installed.
type Source struct {
	Path     string `json:"path"`
	Resolved string `json:"resolved"`
	// Disk is the mount point of the file system that it was on, unless that is the root's.
	Disk string `json:"disk,omitempty"`
}

// Sources lists every host path that the project mounts, its secret and config files included.
func Sources(project *types.Project) []Source {
	var paths []string
	for _, service := range project.Services {
		for _, volume := range service.Volumes {
			if volume.Type == types.VolumeTypeBind {
				paths = append(paths, volume.Source)
			}
		}
	}
	for _, secret := range project.Secrets {
		paths = append(paths, secret.File)
	}
	for _, config := range project.Configs {
		paths = append(paths, config.File)
	}
	slices.Sort(paths)
	var sources []Source
	for _, path := range slices.Compact(paths) {
		if path != "" {
			sources = append(sources, Source{Path: path, Resolved: resolveUserLinks(path), Disk: diskOf(path)})
		}
	}
	return sources
}

// Verify refuses a source that someone other than root has since pointed elsewhere.
func (s Source) Verify() error {
	if resolveUserLinks(s.Path) == s.Resolved {
		return nil
	}
	return rule.BindSymlink.Refuse(fmt.Sprintf("the bind mount %s leads somewhere else than when it was installed", printable.Path(s.Path)),
		"Remove the new symlink in its path, or run install-systemd to accept it.")
}

// resolveUserLinks follows the last symlink in path that root does not own. Root's own, like /etc/localtime, may move.
func resolveUserLinks(path string) string {
	for prefix := filepath.Clean(path); prefix != "/" && prefix != "."; prefix = filepath.Dir(prefix) {
		info, err := os.Lstat(prefix)
		if err != nil || info.Mode()&os.ModeSymlink == 0 {
			continue
		}
		if stat, ok := info.Sys().(*syscall.Stat_t); ok && stat.Uid != 0 {
			target, _ := filepath.EvalSymlinks(prefix)
			return target + strings.TrimPrefix(filepath.Clean(path), prefix)
		}
	}
	return filepath.Clean(path)
}
