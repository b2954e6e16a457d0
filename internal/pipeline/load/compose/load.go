package compose

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/consts"
	"github.com/compose-spec/compose-go/v2/interpolation"
	composeloader "github.com/compose-spec/compose-go/v2/loader"
	"github.com/compose-spec/compose-go/v2/tree"
	"github.com/compose-spec/compose-go/v2/types"
	"github.com/compose-spec/compose-go/v2/validation"

	"switchgate/envfile"
	"switchgate/internal/output/finding"
	"switchgate/internal/output/rule"
)

// noHome is where ~ leads for a user without a home, so that such paths can be told apart afterwards.
const noHome = "/nonexistent/switchgate"

// Request says which stack to load.
type Request struct {
	Env   *envfile.File
	Files []string // absolute; with none they are found beside Env
	Home  string   // the invoking user's, for ~ and ${HOME}
	// Lenient reports an env_file that this user may not read as unchecked, and goes on without it.
	Lenient bool
}

// loader is the state of one Load.
type loader struct {
	Request
	rule.Log

	dir       string
	variables types.Mapping
	roots     []*node // every document, in the order in which they merge
	bases     []field // every service that another extends
	layers    map[definitionID][]field
	inputs    []string
	envFiles  []*envfile.File
	keys      map[string]bool // every mapping key that occurs
	missing   map[string]bool // required variables that have no value

	budget                         envfile.Budget
	values, services, ports, reads int
	overrun                        bool // a limit is passed
	broken                         bool // the files cannot be handed to compose-go
}

// Prepare starts the part of Load's work that needs no input, to overlap with what the caller does first.
func Prepare() { go specification() }

// Load reads a stack. The model is nil if the findings leave nothing to check.
func Load(ctx context.Context, request Request) (*Model, finding.List) {
	l := &loader{
		Request: request, budget: envfile.Budget{Left: MaxBytes},
		layers: map[definitionID][]field{}, keys: map[string]bool{}, missing: map[string]bool{},
	}
	var files []*source
	for _, o := range l.discover() {
		files = append(files, l.open(o))
	}
	if l.broken {
		return nil, l.Findings
	}
	l.variables = ShellVariables(l.Home, l.dir)
	copyValues(l.variables, l.Env)
	l.variables[consts.ComposeProjectName] = l.projectName(files)
	top := scope{dir: l.dir, variables: l.variables, bases: map[string]*source{}}
	for _, file := range files {
		l.walk(file, top)
	}
	if l.services == 0 && !l.broken {
		l.fail(rule.ComposeModel, rule.Place{File: files[0].path}, "the Compose files define no service", "Add `services:`, or name the right file with -f.")
	}
	if l.broken {
		return nil, l.Findings
	}

	model := &Model{layers: l.layers, indexes: map[definitionID]index{}}
	project, err := l.merge(ctx, files)
	l.checkShapes()
	if err != nil {
		l.explain(err, model)
		return nil, l.Findings
	}
	model.Project = project
	model.keepRestartAsWritten()
	model.markUnstatedCreation()
	l.checkConsistency(model)
	l.resolveEnvironment(model)
	l.resolveLabels(model)
	if l.overrun {
		return nil, l.Findings
	}
	model.Project = model.Project.WithoutUnnecessaryResources()
	l.parseExtensions(model)
	slices.Sort(l.inputs)
	model.Files, model.EnvFiles = slices.Compact(l.inputs), l.envFiles
	return model, l.Findings
}

// ShellVariables are the only two that Compose takes from the user's shell and we supply too.
// They are derived, never inherited, and the env file overrides them.
func ShellVariables(home, dir string) types.Mapping {
	variables := types.Mapping{"PWD": dir}
	if home != "" {
		variables["HOME"] = home
	}
	return variables
}

// fail reports a problem that leaves the files unfit for compose-go.
func (l *loader) fail(r *rule.Rule, place rule.Place, message, fix string) {
	if !l.overrun {
		l.Add(r, place, message, fix)
	}
	l.broken = true
}

// merge has compose-go build the model. Its schema and consistency checks are replaced by ours.
func (l *loader) merge(ctx context.Context, files []*source) (project *types.Project, err error) {
	defer func() {
		// Without its schema check, compose-go panics on a value of the wrong type, which checkShapes reports.
		if recover() != nil {
			project, err = nil, errors.New("compose-go panicked")
		}
	}()
	details := types.ConfigDetails{WorkingDir: l.dir, Environment: l.variables}
	for _, file := range files {
		details.ConfigFiles = append(details.ConfigFiles, types.ConfigFile{Filename: file.path, Content: file.data})
	}
	var merged map[string]any
	home := l.Home
	if home == "" {
		home = noHome
	}
	envfile.WithProcessEnvironment(map[string]string{"HOME": home}, func() {
		merged, err = composeloader.LoadModelWithContext(ctx, details, l.configure)
	})
	if err == nil {
		err = validation.Validate(l.withoutResolvedContent(merged))
	}
	if err != nil {
		return nil, err
	}
	project, err = composeloader.ModelToProject(merged, composeloader.ToOptions(&details, []func(*composeloader.Options){l.configure}), details)
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		project.ComposeFiles = append(project.ComposeFiles, file.path)
	}
	return project, nil
}

// withoutResolvedContent returns the model without the content that compose-go has copied into configs from variables.
// Compose validates before that step, and afterwards such a config would seem to have two sources.
func (l *loader) withoutResolvedContent(merged map[string]any) map[string]any {
	resolved, _ := merged["configs"].(map[string]any)
	configs := maps.Clone(resolved)
	written := Model{layers: l.layers}
	for name, definition := range resolved {
		config, _ := definition.(map[string]any)
		variable, _ := config["environment"].(string)
		content := written.find(definitionID{"configs", name}, []string{"content"})
		contentWritten := len(content) > 0 && !content[len(content)-1].value.reset
		if has(l.variables, variable) && !contentWritten {
			config = maps.Clone(config)
			delete(config, "content")
			configs[name] = config
		}
	}
	model := maps.Clone(merged)
	model["configs"] = configs
	return model
}

func (l *loader) configure(options *composeloader.Options) {
	options.SetProjectName(l.variables[consts.ComposeProjectName], true)
	options.SkipValidation, options.SkipConsistencyCheck = true, true
	options.SkipResolveEnvironment, options.SkipResolveLabels = true, true
	options.MaxNodeVisits = maxValues
	for profile := range strings.SplitSeq(l.variables[consts.ComposeProfiles], ",") {
		options.Profiles = append(options.Profiles, strings.TrimSpace(profile))
	}
	options.Interpolate.Substitute = substitute
	// compose-go tries each of about ninety casts on each string. One that names a key which no file has cannot match.
	casts := maps.Clone(options.Interpolate.TypeCastMapping)
	maps.DeleteFunc(casts, func(path tree.Path, _ interpolation.Cast) bool {
		return slices.ContainsFunc(path.Parts(), func(key string) bool {
			return key != tree.PathMatchAll && key != tree.PathMatchList && !l.keys[key]
		})
	})
	options.Interpolate.TypeCastMapping = casts
}
