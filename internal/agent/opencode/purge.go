package opencode

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"switchgate/internal/output/rule"
)

// surfaces names all that OpenCode loads from a config directory, and the packages that a plugin would import.
const surfaces = `plugin plugins tool tools agent agents command commands mode modes skill skills instruction instructions
	blacktower opencode.json opencode.jsonc config config.json tui.json tui.jsonc AGENTS.md CLAUDE.md CONTEXT.md
	instructions.md node_modules package.json package-lock.json bun.lock bunfig.toml .npmrc`

// purge removes without reading. RemoveAll deletes a link, never what it points to.
func (h Home) purge() error {
	// OpenCode runs programs and imports packages from its cache.
	cached, err := os.ReadDir(h.cacheDir())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var paths []string
	for _, entry := range cached {
		paths = append(paths, filepath.Join(h.cacheDir(), entry.Name()))
	}
	// ~/.opencode is searched whatever the flags say. It may also hold the program, in bin.
	for _, dir := range []string{h.configDir(), h.path(".opencode")} {
		if !isDirectory(dir) {
			paths = append(paths, dir)
			continue
		}
		for name := range strings.FieldsSeq(surfaces) {
			paths = append(paths, filepath.Join(dir, name))
		}
	}
	for _, path := range paths {
		// On a read-only file system, removing what is not there fails too.
		if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err := os.RemoveAll(path); err != nil {
			return rule.OpenCodeUnmanaged.Refuse(fmt.Sprintf("an unmanaged file cannot be removed: %q", err), "Remove it from the image or on the host.")
		}
	}
	return nil
}
