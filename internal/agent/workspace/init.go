package workspace

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"switchgate/internal/output/rule"
	"switchgate/internal/system/git"
	"switchgate/internal/system/safefile"
)

// The development defaults of OPENCODE_WORKSPACE, OPENCODE_CONFIG_DIR and OPENCODE_DATA_DIR.
const (
	DefaultPath      = "./tmp/opencode-workspace"
	DefaultConfigDir = "./.opencode"
	DefaultDataDir   = "./opencode-data"
)

// Paths is the three directories as the env file gives them. An empty one means its default.
type Paths struct{ Workspace, ConfigDir, DataDir string }

// Step is one thing that Init creates.
type Step struct {
	Path   string
	create func(context.Context) error
}

// Init prepares a development workspace in checkout, which must be absolute and canonical, and returns
// the paths that it created. A second run creates nothing. See PlanInit for what it will and will not do.
func Init(ctx context.Context, checkout string, paths Paths) ([]string, error) {
	steps, err := PlanInit(ctx, checkout, paths)
	if err != nil {
		return nil, err
	}
	var created []string
	for _, step := range steps {
		if err := step.create(ctx); err != nil {
			return created, err
		}
		created = append(created, step.Path)
	}
	return created, nil
}

// PlanInit returns what Init would create, or a finding.Refusal. Only the default workspace is
// initialised, and only when it is missing or empty. Config and data directories are created when they are
// relative paths inside checkout. What exists must be safe for the calling user: no owner or mode is changed.
func PlanInit(ctx context.Context, checkout string, paths Paths) ([]Step, error) {
	if filepath.Clean(cmp.Or(paths.Workspace, DefaultPath)) != filepath.Clean(DefaultPath) {
		return nil, rule.WorkspaceNotDefault.Refuse("OPENCODE_WORKSPACE is not the development default, "+DefaultPath,
			"Unset it for development. For production, clone the project there and follow production-config-check.")
	}
	var plan initPlan
	plan.workspace(ctx, filepath.Join(checkout, DefaultPath))
	for _, dir := range []string{cmp.Or(paths.ConfigDir, DefaultConfigDir), cmp.Or(paths.DataDir, DefaultDataDir)} {
		if filepath.IsLocal(dir) {
			plan.directory(filepath.Join(checkout, dir), 0o700)
		}
	}
	if plan.problems != nil {
		return nil, plan.problems.Err()
	}
	return plan.steps, nil
}

type initPlan struct {
	steps    []Step
	problems Problems
}

func (p *initPlan) workspace(ctx context.Context, path string) {
	p.directory(path, 0o750)
	entries, err := os.ReadDir(path)
	gitDir := filepath.Join(path, ".git")
	switch {
	case p.problems != nil:
		return
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		p.problems = unopened(path, err)
	case len(entries) == 0:
		p.steps = append(p.steps, Step{gitDir, func(ctx context.Context) error {
			// --shared would be written to the config, so a umask of 002 is undone by hand.
			_, err := git.Runner{Dir: path}.Output(ctx, nil, []string{"init", "--quiet", "--template=", "--initial-branch=main"})
			return cmp.Or(err, os.Chmod(gitDir, 0o750))
		}})
	default:
		_, p.problems = checkRepository(ctx, path, safefile.Self())
	}
	root := filepath.Join(path, WorktreeRootName)
	p.directory(root, 0o700)
	marker := filepath.Join(root, MarkerName)
	p.unlessPresent(slices.DeleteFunc(CheckWorktreeRoot(root, safefile.Self()), func(problem Problem) bool {
		return problem.Path == root && problem.Kind != Missing // reported above
	}), Step{marker, func(context.Context) error { return safefile.Write(marker, []byte(MarkerContent), 0o600) }})
}

func (p *initPlan) directory(path string, mode fs.FileMode) {
	p.unlessPresent(CheckDirectory(path, safefile.Self()), Step{path, func(context.Context) error { return os.MkdirAll(path, mode) }})
}

// unlessPresent plans step when problems say that its path is missing, and otherwise keeps the problems.
func (p *initPlan) unlessPresent(problems Problems, step Step) {
	if len(problems) == 1 && problems[0].Kind == Missing {
		p.steps = append(p.steps, step)
	} else {
		p.problems = append(p.problems, problems...)
	}
}
