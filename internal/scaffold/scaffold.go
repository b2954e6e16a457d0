// Package scaffold writes a stack's starting configuration. It overwrites nothing.
package scaffold

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"switchgate/internal/gate/policy"
	"switchgate/internal/output/finding"
	"switchgate/internal/output/printable"
	"switchgate/internal/output/rule"
	"switchgate/internal/pipeline/compile"
	"switchgate/internal/pipeline/load/compose"
	"switchgate/internal/pipeline/load/inputfile"
)

// Options says what Init writes.
type Options struct {
	Sources []string // validated; with none, each port is closed
	DryRun  bool
}

// Result is what Init found and did, or in a dry run would do.
type Result struct {
	Created   []string // absolute paths
	Generated []string // the keys that got a fresh secret
	Published []compile.Published
	Exposed   []policy.Binding // the ports that had no decision, and so are open to everyone today
	Findings  finding.List

	dryRun bool
}

// Init writes a private env file from the example, if there is none, and then a switchgate.yaml
// that admits the sources to each port that has no decision yet.
func Init(ctx context.Context, input compile.Input, options Options) (Result, error) {
	result, sources := Result{dryRun: options.DryRun}, options.Sources
	dir, envPath, err := input.Locate()
	if err != nil {
		return result, err
	}
	if input.EnvDraft, err = result.draftEnv(envPath); err != nil {
		return result, err
	}
	if input.EnvDraft != nil {
		if err := result.create(envPath, input.EnvDraft, 0o600); err != nil {
			return Result{}, err
		}
	}
	deployment, findings := compile.Load(ctx, input)
	if deployment == nil || !deployment.HasModel() {
		return result, finding.Refusal(findings)
	}
	result.Published = deployment.Published
	for _, f := range findings {
		if rule.Named(f.Rule).PastTheGate {
			f.Severity = finding.Warning
			result.Findings = append(result.Findings, f)
		}
	}

	path := filepath.Join(filepath.Dir(envPath), compose.OverlayName)
	if i := slices.IndexFunc(deployment.Model.Project.ComposeFiles, func(file string) bool { return filepath.Base(file) == compose.OverlayName }); i >= 0 {
		if len(sources) == 0 && len(deployment.Undecided) == 0 {
			return result, nil
		}
		existing, _ := filepath.Rel(dir, deployment.Model.Project.ComposeFiles[i]) // both are absolute
		return result, rule.Exists.Refuse(printable.Text(existing)+" exists, and init overwrites nothing",
			"Edit it, as `switchgate production-config-check` suggests, or move it away and run init again.")
	}
	result.Exposed = deployment.Undecided
	return result, result.create(path, overlay(deployment.Undecided, sources), 0o644)
}

func (r *Result) create(path string, data []byte, mode fs.FileMode) error {
	if !r.dryRun {
		if err := writeNew(path, data, mode); err != nil {
			return err
		}
	}
	r.Created = append(r.Created, path)
	return nil
}

// writeNew writes a file for the invoking user. It fails if anything has that name, even a broken link.
func writeNew(path string, data []byte, mode fs.FileMode) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if user := inputfile.Invoker(); err == nil && user.UID != os.Geteuid() {
		err = file.Chown(user.UID, user.GID)
	}
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}
