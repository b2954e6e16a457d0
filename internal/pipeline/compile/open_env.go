package compile

import (
	"context"
	"os"
	"path/filepath"

	"switchgate/envfile"
	"switchgate/internal/output/finding"
	"switchgate/internal/pipeline/load/compose"
	"switchgate/internal/pipeline/load/inputfile"
)

// OpenEnv reads a stack's own env file, by its absolute path, as the invoking user's Compose would.
func OpenEnv(path string, optional bool) (*envfile.File, finding.List) {
	user := inputfile.Invoker()
	return envfile.Private{Path: path, Optional: optional, User: user, Scope: shellScope(user, path)}.Open()
}

func shellScope(user inputfile.User, envFile string) envfile.Scope {
	return envfile.Scope{After: compose.ShellVariables(user.Home, filepath.Dir(envFile)).Resolve}
}

// Reread returns the model that a stack's files give today, as their owner's Compose would read them, or nil.
// Nobody has checked those files, so the model may only be compared, and never deployed.
func Reread(ctx context.Context, envFile string, composeFiles []string) *compose.Model {
	folder, err := os.Stat(filepath.Dir(envFile))
	if err != nil {
		return nil
	}
	uid, _ := inputfile.Owner(folder)
	user := inputfile.Account(uid)
	env, _ := envfile.Private{Path: envFile, Optional: true, User: user, Scope: shellScope(user, envFile)}.Open()
	if env == nil {
		return nil
	}
	model, _ := compose.Load(ctx, compose.Request{Env: env, Files: composeFiles, Home: user.Home})
	return model
}
