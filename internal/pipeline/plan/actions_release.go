package plan

import (
	"cmp"

	"switchgate/internal/release"
	"switchgate/internal/release/bindmount"
	"switchgate/internal/system/docker"
)

// WriteConfig installs the configuration of a front or an egress proxy, and has it read.
type WriteConfig struct{ Config release.Config }

func (a WriteConfig) String() string {
	return "write and reload the configuration of " + a.Config.Service
}

// AwaitAddresses waits until the host has every address that the release publishes on.
type AwaitAddresses struct{ Release *release.Release }

func (AwaitAddresses) String() string { return "wait for the published addresses" }

// PinImage gives an image our own tag.
type PinImage struct{ Image release.Image }

func (a PinImage) String() string { return "pin image " + a.Image.Tag }

// PrepareDir makes a bind mount's directory, or gives it to its service's user.
type PrepareDir struct {
	Dir  bindmount.Dir
	Need bindmount.Need
}

func (a PrepareDir) String() string {
	if !a.Need.Any() {
		return "prepare " + a.Dir.Path
	}
	return a.Need.String()
}

// UndoDir takes back what PrepareDir did, as far as that touches no data.
type UndoDir struct{ Need bindmount.Need }

func (a UndoDir) String() string { return "undo: " + a.Need.String() }

// DeployRelease makes the stack's containers and networks those of the release.
type DeployRelease struct {
	Release *release.Release
	Gap     release.Gap
}

func (a DeployRelease) String() string { return cmp.Or(a.Gap.String(), "start the containers") }

// AwaitHealthy waits until every service is healthy, or the time is up.
type AwaitHealthy struct{ Release *release.Release }

func (AwaitHealthy) String() string { return "wait until every service is healthy" }

// Withdraw removes the containers that we deployed, and brings back those that were found before them.
type Withdraw struct{ Found docker.Snapshot }

func (a Withdraw) String() string {
	if len(a.Found.Containers) > 0 {
		return "bring back the containers that ran before switchgate"
	}
	return "remove the containers; volumes and bind mounts stay"
}

// RemoveContainers leaves none of the stack running, and removes the networks.
type RemoveContainers struct{ Networks []docker.Network }

func (RemoveContainers) String() string {
	return "stop the containers, and remove those that switchgate made with their networks; volumes and bind mounts stay"
}

// StopContainers stops the stack's containers, and removes nothing.
type StopContainers struct{}

func (StopContainers) String() string { return "stop the containers" }

// KeepImages holds on to the images of the stored generations, and lets go of all others. With Leaving it holds on to none.
type KeepImages struct {
	Current *release.Release
	Leaving bool
}

func (KeepImages) String() string { return "keep the images of earlier generations" }
