package compose

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
	"go.yaml.in/yaml/v4"

	"switchgate/envfile"
	"switchgate/internal/output/rule"
	"switchgate/internal/pipeline/load/inputfile"
)

// source is a Compose file. compose-go opens included and extended files without any care, so each
// is read here first: a FIFO, a cycle or a bomb is refused before the library sees it.
type source struct {
	path  string
	data  []byte
	yaml  []*yaml.Node
	roots []*node
}

// scope is what a file's relative paths and variables mean. An `include` opens a new one.
type scope struct {
	dir       string
	variables types.Mapping
	including []string           // the files that led here
	bases     map[string]*source // the files that `extends` has read
}

// read returns a file's bytes, or reports why not.
func (l *loader) read(o origin, limit int) ([]byte, bool) {
	l.reads++
	if l.reads > maxFiles {
		l.overLimit(o.place, "2,000 files")
	}
	if l.overrun {
		return nil, false
	}
	if o.label == "" {
		o.place, o.label = rule.Place{File: o.path}, "the Compose file"
	}
	data, err := inputfile.Read(o.path, min(limit, l.budget.Left))
	switch {
	case err == nil:
		l.inputs = append(l.inputs, o.path)
		return data, l.spend(o.place, len(data), 0)
	case errors.Is(err, inputfile.ErrTooLarge) && limit == envfile.MaxBytes && limit < l.budget.Left:
		l.Include(envfile.TooLarge(o.place))
		l.broken = true
	case errors.Is(err, inputfile.ErrTooLarge):
		l.spend(o.place, MaxBytes+1, 0)
	default:
		predicate, fix := inputfile.Explain(err)
		if errors.Is(err, fs.ErrNotExist) && (strings.Contains(o.path, ":/") || strings.Contains(o.path, "git@")) {
			predicate, fix = "is remote", "Save a copy beside the stack, and name that."
		}
		l.fail(rule.ComposeFile, o.place, o.label+" "+predicate, fix)
	}
	return nil, false
}

func (l *loader) open(o origin) *source {
	data, _ := l.read(o, MaxBytes)
	if len(data) > maxValues && tooDense(data) && !l.spend(rule.Place{File: o.path}, 0, maxValues+1) {
		data = nil
	}
	return &source{path: o.path, data: data, yaml: l.parseYAML(o.path, data)}
}

func (l *loader) convert(file *source, in scope) {
	c := converter{loader: l, file: file.path, lookup: in.variables.Resolve, anchors: map[*yaml.Node]anchor{}}
	for _, document := range file.yaml {
		root := c.convert(document)
		if root.kind != kindMapping && !l.broken {
			l.fail(rule.ComposeSyntax, root.place(), "the Compose file holds a document that is not a mapping",
				"Start it with `services:`, and remove any `---` that nothing follows.")
		}
		file.roots = append(file.roots, root)
	}
	file.yaml = nil
}

// walk records, in the order in which they merge, the definitions in a file and in all that it refers to.
func (l *loader) walk(file *source, in scope) {
	l.convert(file, in)
	in.including = append(slices.Clip(in.including), file.path)
	for _, root := range file.roots {
		for _, entry := range root.get("include").list() {
			l.include(entry, in)
		}
		if len(root.get("services").entries()) > MaxServices {
			l.overLimit(root.field("services").place(), "1,000 services")
		}
		for _, section := range root.fields {
			for _, definition := range section.value.entries() {
				if l.overrun {
					return
				}
				id := definitionID{section.key, definition.key}
				if section.key == "services" {
					l.addService(id, definition, root, in, nil)
				} else {
					l.layers[id] = append(l.layers[id], definition)
				}
			}
		}
		l.roots = append(l.roots, root)
	}
}

func (l *loader) include(entry *node, outer scope) {
	paths := entry.get("path").list()
	if entry.kind == kindString {
		paths = entry.list()
	}
	if len(paths) == 0 {
		return
	}
	for _, path := range append(slices.Clip(entry.get("env_file").list()), entry.get("project_directory").list()...) {
		// compose-go would resolve these against the process's directory.
		if len(outer.including) > 1 && !filepath.IsAbs(path.string()) {
			l.fail(rule.ComposeFile, path.place(), "a nested include has a relative env_file or project_directory, which Compose resolves unreliably",
				"Make the path absolute, or move the include to the top file.")
			return
		}
	}
	inner := scope{dir: filepath.Dir(absolute(outer.dir, paths[0].string())), including: outer.including, bases: map[string]*source{}}
	if dir := entry.get("project_directory").string(); dir != "" {
		inner.dir = absolute(outer.dir, dir)
	}
	inner.variables = l.includeVariables(entry, outer, inner.dir)
	for _, path := range paths {
		o := origin{absolute(outer.dir, path.string()), path.place(), "the included file"}
		if slices.Contains(outer.including, o.path) {
			l.fail(rule.ComposeFile, o.place, "the includes form a cycle", "Remove this include.")
		} else if !l.broken {
			l.walk(l.open(o), inner)
		}
	}
}

// includeVariables adds the keys of an include's env files to the outer variables, which win.
func (l *loader) includeVariables(entry *node, outer scope, dir string) types.Mapping {
	var files []origin
	for _, path := range entry.get("env_file").list() {
		if path.string() != "/dev/null" {
			files = append(files, origin{absolute(outer.dir, path.string()), path.place(), "the include's env file"})
		}
	}
	if path := filepath.Join(dir, ".env"); len(entry.get("env_file").list()) == 0 && exists(path) {
		files = append(files, origin{path, entry.place(), "the include's .env"})
	}
	own := types.Mapping{}
	for _, o := range files {
		data, ok := l.read(o, envfile.MaxBytes)
		if !ok {
			continue
		}
		file, findings := envfile.Parse(o.path, data, envfile.Scope{Before: outer.variables.Resolve, After: own.Resolve})
		l.Include(findings...)
		l.broken = l.broken || findings.Blocks()
		if file != nil {
			l.envFiles = append(l.envFiles, file)
			copyValues(own, file)
		}
	}
	// compose-go copies and hashes all the variables for each include.
	l.spend(entry.place(), len(outer.variables)*len("KEY=value\n"), 0)
	return outer.variables.Clone().Merge(own)
}

func copyValues(to types.Mapping, file *envfile.File) {
	for _, key := range file.Keys() {
		to[key] = file.Reveal(key)
	}
}

// addService records a service's definition after those that it extends. chain holds the ones that extend it.
func (l *loader) addService(id definitionID, definition field, root *node, in scope, chain []*node) {
	service := definition.value
	if len(chain) > maxDepth {
		l.overLimit(definition.place(), "100 levels of extends")
	} else if slices.Contains(chain, service) {
		l.fail(rule.ComposeFile, service.field("extends").place(), "the `extends` of these services form a cycle", "Remove this `extends`.")
	} else if extends := service.get("extends"); extends != nil && !extends.reset {
		l.addBase(id, extends, root, in, append(chain, service))
	}
	if l.layers[id] == nil {
		l.services++
		if l.services > MaxServices {
			l.overLimit(definition.place(), "1,000 services")
		}
	}
	l.layers[id] = append(l.layers[id], definition)
	l.countPorts(service)
}

func (l *loader) addBase(id definitionID, extends, root *node, in scope, chain []*node) {
	name, roots := extends.string(), []*node{root}
	if extends.kind == kindMapping {
		name = extends.get("service").string()
	}
	if file := extends.get("file"); file.string() != "" {
		path := absolute(in.dir, file.string())
		if in.bases[path] == nil {
			in.bases[path] = l.open(origin{path, file.place(), "the extended file"})
			l.convert(in.bases[path], in)
		}
		// compose-go copies the whole file for each service that extends a part of it.
		l.spend(file.place(), len(in.bases[path].data), 0)
		roots, in.dir = in.bases[path].roots, filepath.Dir(path)
	}
	found := false
	for _, root := range roots {
		if base := root.get("services").field(name); base.value != nil && l.spend(extends.place(), 0, base.value.values) {
			found = true
			l.bases = append(l.bases, base)
			l.addService(id, base, root, in, chain)
		}
	}
	// A service from an included file can be extended too.
	if !found && !l.broken && (extends.get("file") != nil || l.layers[definitionID{"services", name}] == nil) {
		l.fail(rule.ComposeModel, extends.place(), "`extends` names a service that the file does not define", "Correct `service` or `file`.")
	}
}
