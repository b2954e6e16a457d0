package compose

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/cli"
	"github.com/compose-spec/compose-go/v2/consts"
	composeloader "github.com/compose-spec/compose-go/v2/loader"
	"go.yaml.in/yaml/v4"

	"switchgate/internal/output/printable"
	"switchgate/internal/output/rule"
)

// OverlayName is the Compose file that is merged last, so that a vendor's files need no edit.
const OverlayName = "switchgate.yaml"

const maxNameLength = 64

// origin is a file to read, and the line that asks for it.
type origin struct {
	path  string
	place rule.Place // empty for a file that was found, or named with -f
	label string     // what to call the file when its path may hold a value from the env file
}

// discover lists the Compose files in the order in which they merge.
func (l *loader) discover() []origin {
	dir := filepath.Dir(l.Env.Path)
	var files []origin
	if listed, set := l.Env.Lookup(consts.ComposeFilePath); len(l.Files) > 0 {
		for _, path := range l.Files {
			files = append(files, origin{path: path})
		}
	} else if set {
		for path := range strings.SplitSeq(listed.Reveal(), cmp.Or(l.Env.Reveal(consts.ComposePathSeparator), ":")) {
			files = append(files, origin{absolute(dir, path), l.Env.Place(consts.ComposeFilePath), "a file in COMPOSE_FILE"})
		}
	} else if base := l.firstOf(dir, cli.DefaultFileNames); base != nil {
		files = slices.Concat(base, l.firstOf(dir, cli.DefaultOverrideFileNames))
	} else {
		l.fail(rule.ComposeFile, rule.Place{File: filepath.Join(dir, cli.DefaultFileNames[0])},
			"there is no Compose file in "+printable.Text(dir), "Run the command in the stack's directory, or name the files with --env-file and -f.")
		return nil
	}

	l.dir = filepath.Dir(files[0].path)
	overlay := l.firstOf(dir, []string{OverlayName})
	if overlay == nil {
		overlay = l.firstOf(l.dir, []string{OverlayName})
	}
	if overlay != nil {
		files = append(slices.DeleteFunc(files, func(o origin) bool { return o.path == overlay[0].path }), overlay...)
	}
	l.reportIgnored(files, filepath.Join(dir, "switchgate.yml"), "Rename it to "+OverlayName+".")
	l.reportIgnored(files, filepath.Join(l.dir, OverlayName), "Keep one "+OverlayName+", beside the env file.")
	if !l.Env.Exists {
		l.reportIgnored(files, filepath.Join(l.dir, ".env"), "Name it with --env-file.")
	}
	return files
}

// firstOf returns the first of the names that exists in dir, as a list of one or none.
func (l *loader) firstOf(dir string, names []string) []origin {
	var found []origin
	for _, name := range names {
		if path := filepath.Join(dir, name); found != nil {
			l.reportIgnored(found, path, "Remove it, or name the files to use with -f.")
		} else if exists(path) {
			found = []origin{{path: path}}
		}
	}
	return found
}

func (l *loader) reportIgnored(files []origin, path, fix string) {
	if !slices.ContainsFunc(files, func(o origin) bool { return o.path == path }) && exists(path) {
		l.Add(rule.FileIgnored, rule.Place{File: path}, filepath.Base(path)+" is not read", fix)
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func absolute(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

// projectName follows Compose's order: COMPOSE_PROJECT_NAME, the last `name:`, the directory.
func (l *loader) projectName(files []*source) string {
	place := l.Env.Place(consts.ComposeProjectName)
	name := l.Env.Reveal(consts.ComposeProjectName)
	if name == "" {
		place = rule.Place{File: files[0].path}
		written := ""
		for _, file := range files {
			for _, root := range file.yaml {
				var named struct{ Name string }
				// The search for repeated keys is quadratic, and no limit has been applied yet.
				if root.Load(&named, yaml.WithUniqueKeys(false)) == nil && named.Name != "" {
					written, place.File = named.Name, file.path
				}
			}
		}
		if l.budget.SpendOnExpanding(written) {
			written, _ = substitute(written, (func(string) (string, bool))(l.budget.Meter(l.variables.Resolve))) // reported with its line later
		}
		name = cmp.Or(normalName(written), normalName(filepath.Base(l.dir)))
	}
	if name == "" || name != normalName(name) || len(name) > maxNameLength {
		l.Add(rule.StackName, place, "the project name must be 1 to 64 of a-z, 0-9, _ and -, and start with a letter or digit",
			"Set COMPOSE_PROJECT_NAME in the env file, or `name:` in the Compose file.")
		return "unnamed"
	}
	return name
}

func normalName(name string) string {
	const longEnoughToRefuse = 1 << 12
	return composeloader.NormalizeProjectName(name[:min(len(name), longEnoughToRefuse)])
}
