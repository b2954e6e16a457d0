package main

import "github.com/spf13/cobra"

// configCommands need no root, and change nothing on the host.
func (a *app) configCommands() []*cobra.Command {
	return []*cobra.Command{a.checkCommand(), a.initCommand(), a.workspaceInitCommand()}
}
