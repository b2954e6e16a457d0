package release

import (
	"bytes"
	"cmp"
	"context"
	"os"
	"slices"
	"sync"

	"github.com/compose-spec/compose-go/v2/types"

	"switchgate/internal/pipeline/load/compose"
	"switchgate/internal/release/bindmount"
	"switchgate/internal/system/run"
)

// BindsToCreate lists the bind sources that are not there, and that Compose would make.
func BindsToCreate(ctx context.Context, project *types.Project) []string {
	composeDefault := sync.OnceValue(func() bool { return composeCreatesByDefault(ctx) })
	var paths []string
	for _, name := range project.ServiceNames() {
		for _, volume := range project.Services[name].Volumes {
			if _, err := os.Lstat(volume.Source); volume.Type != types.VolumeTypeBind || err == nil || bindmount.Volatile(volume.Source) || slices.Contains(paths, volume.Source) {
				continue
			}
			unstated := volume.Bind == nil || compose.LeavesCreationToCompose(*volume.Bind)
			if unstated && composeDefault() || !unstated && bool(volume.Bind.CreateHostPath) {
				paths = append(paths, volume.Source)
			}
		}
	}
	return paths
}

// composeCreatesByDefault is true from Compose 5 on.
func composeCreatesByDefault(ctx context.Context) bool {
	command, err := run.Command(ctx, "docker", "compose", "version", "--short")
	if err != nil {
		return false
	}
	version, err := command.Output()
	return err == nil && !bytes.HasPrefix(bytes.TrimPrefix(version, []byte("v")), []byte("2."))
}

// forbidCreation keeps Docker from putting an empty directory in the place of missing data. An install makes what is new itself.
func forbidCreation(volume *types.ServiceVolumeConfig) {
	bind := *cmp.Or(volume.Bind, &types.ServiceVolumeBind{})
	// Docker relabels only the kind of bind that it also creates.
	if bind.SELinux == "" && !bindmount.Volatile(volume.Source) {
		bind.CreateHostPath = false
		volume.Bind = &bind
	}
}
