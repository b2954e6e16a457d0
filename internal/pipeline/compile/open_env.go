package compile

import (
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
