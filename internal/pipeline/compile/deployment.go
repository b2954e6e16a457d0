// Package compile reads a stack's files, and turns them into a policy. It changes nothing.
package compile

import (
	"cmp"
	"context"
	"path/filepath"

	"github.com/compose-spec/compose-go/v2/types"
	"golang.org/x/sys/unix"

	"switchgate/envfile"
	"switchgate/internal/gate/policy"
	"switchgate/internal/output/finding"
	"switchgate/internal/output/rule"
	"switchgate/internal/pipeline/load/compose"
	"switchgate/internal/pipeline/load/inputfile"
)

// Input names a stack's files.
type Input struct {
	EnvFile      string // empty is ./.env, which may then be absent
	EnvDraft     []byte // if set, the contents of an env file that may not be written yet
	ComposeFiles []string
	Installing   bool // refuse inputs that a third user can write
}

// Locate returns the current directory and the env file's absolute path.
func (i Input) Locate() (dir, envFile string, err error) {
	// os.Getwd would believe $PWD, and the directory's name is the stack's.
	if dir, err = unix.Getwd(); err != nil {
		return "", "", rule.EnvFile.Refuse("the current directory no longer exists", "Change to the stack's directory.")
	}
	return dir, Absolute(dir, cmp.Or(i.EnvFile, ".env")), nil
}

// Deployment is a stack's configuration and the policy that it asks for.
// Neither may be acted on if Load's findings block. It is not safe for concurrent use.
type Deployment struct {
	Env       *envfile.File
	Model     *compose.Model // without services if the Compose files could not be loaded
	Policy    policy.Policy
	Published []Published
	Undecided []policy.Binding // published beyond loopback, with nothing to say who may connect

	// NamedFiles is the Compose files, if they were named and not found.
	NamedFiles []string
	// User is who invoked the command, and Installing means that it is an installer.
	User       inputfile.User
	Installing bool

	gate     gate
	waived   map[waiver]bool
	scrubber scrubber
}

// Check is one pass over a deployment.
type Check struct {
	*Deployment
	rule.Log
}

// Load reads the input files and compiles the policy. Its errors are exactly those that block install-web-gate.
// The deployment is nil if not even the env file could be read.
func Load(ctx context.Context, input Input) (*Deployment, finding.List) {
	compose.Prepare()
	dir, path, err := input.Locate()
	if err != nil {
		return nil, finding.Of(err)
	}
	c := Check{Deployment: &Deployment{Installing: input.Installing, User: inputfile.Invoker(), waived: map[waiver]bool{}}}
	if input.EnvDraft != nil {
		c.Env, c.Findings = envfile.Parse(path, input.EnvDraft, shellScope(c.User, path))
	} else {
		c.Env, c.Findings = OpenEnv(path, input.EnvFile == "")
	}
	if c.Env == nil {
		return nil, c.Findings
	}

	request := compose.Request{Env: c.Env, Home: c.User.Home, Lenient: !input.Installing}
	for _, file := range input.ComposeFiles {
		request.Files = append(request.Files, Absolute(dir, file))
	}
	c.NamedFiles = request.Files
	model, findings := compose.Load(ctx, request)
	c.Model = cmp.Or(model, &compose.Model{Project: &types.Project{WorkingDir: filepath.Dir(path)}})
	c.Include(findings...)
	c.checkWritableInputs(input.Installing)
	c.compilePolicy()
	return c.Deployment, c.Settle(c.Findings)
}

// HopToken is the secret that a front and the API expect from the reverse proxy.
func (d *Deployment) HopToken() envfile.Secret {
	token, _ := d.Env.Lookup(HopTokenKey)
	return token
}

// HasModel reports whether the Compose files could be loaded.
func (d *Deployment) HasModel() bool { return d.Model.Extensions != nil }

// HasRole reports whether any service has the role.
func (d *Deployment) HasRole(role compose.Role) bool {
	for _, extension := range d.Model.Extensions {
		if extension.Role == role {
			return true
		}
	}
	return false
}

// Role returns the role that x-switchgate gives a service.
func (d *Deployment) Role(service string) compose.Role { return d.Model.Extensions[service].Role }

// Absolute resolves a path that may be relative to dir.
func Absolute(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

// checkWritableInputs matters because whoever can change an input chooses what root runs.
func (c *Check) checkWritableInputs(installing bool) {
	seen := map[string]bool{}
	if c.Env.Exists {
		seen[c.Env.Path], seen[filepath.Dir(c.Env.Path)] = true, true // these have rules of their own
	}
	for _, path := range append([]string{c.Env.Path}, c.Model.Files...) {
		for _, exposure := range c.User.Exposures(path) {
			if seen[exposure.Path] {
				continue
			}
			seen[exposure.Path] = true
			f := rule.InputWritable.At(rule.Place{File: path}, exposure.Problem+", and whoever changes the input chooses what root runs", exposure.Fix)
			if !installing {
				f.Severity, f.Message = finding.Warning, f.Message+"; the installers refuse this"
			}
			c.Include(f)
		}
	}
}
