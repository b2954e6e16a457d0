package main

import (
	"cmp"
	"os"

	"switchgate/internal/pipeline/compile"

	"github.com/spf13/cobra"
)

// inputFlags name a stack's env file and Compose files.
type inputFlags struct {
	envFile      string
	composeFiles []string
}

func (f *inputFlags) register(command *cobra.Command) {
	f.registerEnvFile(command)
	command.Flags().StringArrayVarP(&f.composeFiles, "file", "f", nil, "a Compose `file`; may be repeated (default: found beside the env file)")
}

func (f *inputFlags) registerEnvFile(command *cobra.Command) {
	command.Flags().StringVar(&f.envFile, "env-file", "", "the private env `file` (default $SWITCHYARD_ENV_FILE, else ./.env)")
}

// input leaves Installing for the installers to set.
func (f *inputFlags) input() compile.Input {
	return compile.Input{EnvFile: cmp.Or(f.envFile, os.Getenv("SWITCHYARD_ENV_FILE")), ComposeFiles: f.composeFiles}
}
