package compose

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"switchgate/envfile"
	"switchgate/internal/output/printable"
	"switchgate/internal/output/rule"
	"switchgate/internal/pipeline/load/inputfile"
)

// Variable is one entry of a service's environment, and where its value comes from.
type Variable struct {
	Key       string
	Value     envfile.Secret
	Place     rule.Place
	InEnvFile bool  // an env_file sets it, at Place
	Uses      []Use // the variables behind a value in a Compose file; none for a literal
}

// Environment returns the variables that a service's containers get, sorted by key.
func (m *Model) Environment(service string) []Variable {
	written := m.index(service, "environment", func(f field) []string {
		if f.key != "" {
			return []string{f.key}
		}
		key, _, _ := strings.Cut(f.value.text, "=")
		return []string{key}
	})
	environment := m.Project.Services[service].Environment
	var all []Variable
	for _, key := range slices.Sorted(maps.Keys(environment)) {
		if environment[key] == nil {
			continue
		}
		v := Variable{Key: key, Value: envfile.NewSecret(*environment[key]), Place: m.Place(service, "environment")}
		if f, ok := written[key]; ok {
			v.Place, v.Uses = f.place(), f.value.uses
			if f.value.kind == kindNull || f.key == "" && f.value.text == key {
				v.Uses = []Use{{Name: key, Value: v.Value, Certain: true}}
			}
		} else {
			for _, file := range m.serviceEnvFiles[service] {
				if _, ok := file.Lookup(key); ok {
					v.Place, v.InEnvFile = file.Place(key), true
				}
			}
		}
		v.Place.Key, v.Place.Service = rule.Name(key), service
		all = append(all, v)
	}
	return all
}

// resolveEnvironment folds each env_file into environment by Compose's rules, through our own reader.
func (l *loader) resolveEnvironment(m *Model) {
	m.serviceEnvFiles = map[string][]*envfile.File{}
	contents := map[string][]byte{}
	for name, service := range m.Services() {
		own := service.Environment.Resolve(l.variables.Resolve)
		values := own.ToMapping()
		scope := envfile.Scope{After: values.Resolve, Before: func(key string) (string, bool) {
			if value, ok := l.variables[key]; ok || own[key] == nil {
				return value, ok
			}
			return *own[key], true
		}}
		for _, entry := range service.EnvFiles {
			if file := l.readServiceFile(m, name, "env_file", entry, scope, contents); file != nil {
				m.serviceEnvFiles[name] = append(m.serviceEnvFiles[name], file)
				copyValues(values, file)
			}
		}
		service.Environment, service.EnvFiles = values.ToMappingWithEquals().OverrideBy(own), nil
		m.Project.Services[name] = service
	}
}

// resolveLabels does the same for label_file.
func (l *loader) resolveLabels(m *Model) {
	contents, kept := map[string][]byte{}, l.envFiles
	for name, service := range m.Services() {
		if len(service.LabelFiles) == 0 {
			continue
		}
		labels := types.Mapping{}
		for _, path := range service.LabelFiles {
			entry := types.EnvFile{Path: path, Required: true}
			if file := l.readServiceFile(m, name, "label_file", entry, envfile.Scope{Before: labels.Resolve}, contents); file != nil {
				copyValues(labels, file)
			}
		}
		maps.Copy(labels, service.Labels)
		service.Labels, service.LabelFiles = types.Labels(labels), nil
		m.Project.Services[name] = service
	}
	l.envFiles = kept
}

// readServiceFile parses an env_file or label_file. contents holds the files that other services have read.
func (l *loader) readServiceFile(m *Model, service, attribute string, entry types.EnvFile, scope envfile.Scope, contents map[string][]byte) *envfile.File {
	place := m.Place(service, attribute)
	data, known := contents[entry.Path]
	if !known {
		var err error
		if data, err = inputfile.Read(entry.Path, envfile.MaxBytes); err != nil {
			l.reportServiceFile(entry, place, m.fileLabel(service, attribute, entry.Path), err)
			return nil
		}
		contents[entry.Path], l.inputs = data, append(l.inputs, entry.Path)
	}
	if !l.spend(place, len(data), 0) {
		return nil
	}
	var file *envfile.File
	switch entry.Format {
	case "":
		parsed, findings := envfile.Parse(entry.Path, data, scope)
		file = parsed
		if !known || findings.Blocks() {
			l.Include(findings...)
		}
	case "raw":
		file = envfile.ParseRaw(entry.Path, data, scope)
	default:
		l.Add(rule.ComposeModel, place, "an env_file has a format that Compose does not know", "Remove `format`, or make it `raw`.")
	}
	if file == nil {
		return nil
	}
	if !known && entry.Path != l.Env.Path {
		l.envFiles = append(l.envFiles, file)
	}
	expanded := 0
	for _, key := range file.Keys() {
		expanded += len(file.Reveal(key))
	}
	l.spend(place, max(0, expanded-len(data)), 0)
	return file
}

// fileLabel calls a service's file by its name only if the Compose file spells that out, with no variable in it.
func (m *Model) fileLabel(service, attribute, path string) string {
	for _, item := range m.items(definitionID{"services", service}, attribute) {
		if written := cmp.Or(item.get("path"), item); written.uses == nil && filepath.Base(written.text) == filepath.Base(path) {
			return "the " + attribute + " " + printable.Text(written.text) + " of " + service
		}
	}
	return "a file that " + service + " takes variables from"
}

func (l *loader) reportServiceFile(entry types.EnvFile, place rule.Place, label string, err error) {
	predicate, fix := inputfile.Explain(err)
	switch message := label + " " + predicate; {
	case errors.Is(err, fs.ErrNotExist) && !bool(entry.Required), entry.Path == "/dev/null":
	case errors.Is(err, inputfile.ErrTooLarge):
		l.Include(envfile.TooLarge(place))
	case errors.Is(err, fs.ErrPermission) && l.Lenient:
		l.Add(rule.Unchecked, place, message+", so it is unchecked", fix)
	default:
		l.Add(rule.EnvFile, place, message, fix)
	}
}
