package compose

import (
	"cmp"
	"path"

	"github.com/compose-spec/compose-go/v2/format"
	"github.com/compose-spec/compose-go/v2/types"
)

// creationUnstated marks bind options that were written without create_host_path.
// It is an extension so that it survives a copy of the project and stays out of a service's hash.
const creationUnstated = "x-switchgate-creation-unstated"

// LeavesCreationToCompose reports whether CreateHostPath is true only by compose-go's default.
// Compose 5 shares that default, and Compose 2.26 has the opposite one.
func LeavesCreationToCompose(bind types.ServiceVolumeBind) bool {
	return bool(bind.CreateHostPath) && bind.Extensions[creationUnstated] == true
}

// markUnstatedCreation records what compose-go forgets when it fills in create_host_path.
func (m *Model) markUnstatedCreation() {
	for name, service := range m.Project.Services {
		// The last entry for a target replaces the others.
		options := map[string]*node{}
		for _, item := range m.items(definitionID{"services", name}, "volumes") {
			short, _ := format.ParseVolume(item.text) // empty for the long form
			target := cmp.Or(short.Target, item.get("target").string())
			options[path.Clean(target)] = item.get("bind")
		}
		for _, volume := range service.Volumes {
			written := options[path.Clean(volume.Target)]
			// The short form of a bind creates its source in every version.
			shortBind := written == nil && volume.Type == types.VolumeTypeBind
			if volume.Bind == nil || shortBind || written.get("create_host_path") != nil {
				continue
			}
			if volume.Bind.Extensions == nil {
				volume.Bind.Extensions = types.Extensions{}
			}
			volume.Bind.Extensions[creationUnstated] = true
		}
	}
}
