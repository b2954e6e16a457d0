// Package compose loads a stack's Compose model as Compose does, within limits,
// and remembers which file and line each part of it came from.
package compose

import "github.com/compose-spec/compose-go/v2/types"

// Model is a stack as Compose would deploy it.
type Model struct {
	// Project has the active profiles only, absolute paths, and env_file resolved into environment.
	Project *types.Project
	// Extensions has an entry for every active service.
	Extensions map[string]Extension
}
