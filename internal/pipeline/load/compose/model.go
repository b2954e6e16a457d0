// Package compose loads a stack's Compose model as Compose does, within limits,
// and remembers which file and line each part of it came from.
package compose

import (
	"iter"

	"github.com/compose-spec/compose-go/v2/types"

	"switchgate/envfile"
)

// Model is a stack as Compose would deploy it. It is not safe for concurrent use.
type Model struct {
	// Project has the active profiles only, absolute paths, and env_file resolved into environment.
	// Its services still carry x-switchgate.
	Project *types.Project
	// Extensions has an entry for every active service.
	Extensions map[string]Extension
	// Files lists, sorted, every file that was read to build the model, except the stack's own env file.
	Files []string
	// EnvFiles holds the env files of services and includes.
	EnvFiles []*envfile.File

	layers          map[definitionID][]field
	indexes         map[definitionID]index
	serviceEnvFiles map[string][]*envfile.File
}

// Services yields the active services in the order of their names.
func (m *Model) Services() iter.Seq2[string, types.ServiceConfig] {
	return func(yield func(string, types.ServiceConfig) bool) {
		for _, name := range m.Project.ServiceNames() {
			if !yield(name, m.Project.Services[name]) {
				return
			}
		}
	}
}

// keepRestartAsWritten takes back the `restart` that compose-go derives from deploy.restart_policy.
// Compose derives it again, and a service whose hash changed for it would be re-created for nothing.
func (m *Model) keepRestartAsWritten() {
	for name, service := range m.Project.Services {
		if service.Deploy == nil || service.Deploy.RestartPolicy == nil {
			continue
		}
		service.Restart = ""
		for _, layer := range m.find(definitionID{"services", name}, []string{"restart"}) {
			if !layer.value.reset {
				service.Restart = layer.value.text
			}
		}
		m.Project.Services[name] = service
	}
}
