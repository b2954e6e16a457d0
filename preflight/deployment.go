// Package preflight checks a stack's configuration and compiles it to a policy. It changes nothing.
package preflight

import (
	"context"

	"switchgate/envfile"
	"switchgate/internal/compose"
	"switchgate/internal/finding"
	"switchgate/internal/policy"
)

// Input names a stack's files.
type Input struct {
	EnvFile      string // empty is ./.env, which may then be absent
	ComposeFiles []string
	Installing   bool // refuse inputs that a third user can write
}

// Deployment is a stack's configuration and the policy that it asks for.
type Deployment struct {
	Env    *envfile.File
	Model  *compose.Model
	Policy policy.Policy
}

var notWritten = finding.List{{Rule: "failed", Severity: finding.Error, Message: "preflight is not written yet"}}

func Load(context.Context, Input) (*Deployment, finding.List)     { return nil, notWritten }
func (d *Deployment) Audit(context.Context) finding.List          { return notWritten }
func (d *Deployment) AuditImageEnv(string, []string) finding.List { return notWritten }
func (d *Deployment) HopToken() envfile.Secret                    { return envfile.Secret{} }
