package plan

import (
	"cmp"

	"switchgate/internal/output/printable"
	"switchgate/internal/release"
	"switchgate/internal/release/bindmount"
	"switchgate/internal/system/docker"
	"switchgate/templates"
)

// WriteConfig installs the configuration of a front or an egress proxy, and has it read.
type WriteConfig struct{ Config release.Config }

func (a WriteConfig) String() string {
	return "write and reload the configuration of " + a.Config.Service
}

// AwaitAddresses waits until the host has every address that the release publishes on.
type AwaitAddresses struct{ Release *release.Release }

func (AwaitAddresses) String() string { return "wait for the published addresses" }

// CreateBind makes the source of a new bind mount, as Compose would.
type CreateBind struct{ Path string }

func (a CreateBind) String() string { return "create " + printable.Path(a.Path) }

// StoreCopy stores a config or a secret for the containers to mount.
type StoreCopy struct{ Copy release.Copy }

func (a StoreCopy) String() string { return "store a copy of " + printable.Path(a.Copy.Of) }

// PruneMounts removes the rendered files that the current release does not have, and the copies that no kept one has.
type PruneMounts struct{ Current *release.Release }

func (PruneMounts) String() string { return "delete the files that no container mounts" }

// SetLatch decides whether Docker can start a stack's containers by their restart policies.
type SetLatch struct {
	Stack string
	Open  bool
}

func (a SetLatch) String() string {
	if a.Open {
		return "create " + templates.LatchDir(a.Stack)
	}
	return "remove " + templates.LatchDir(a.Stack)
}

// TriggerUnit starts a unit, and does not wait for it.
type TriggerUnit struct{ Unit string }

func (a TriggerUnit) String() string { return "have " + a.Unit + " try again" }

// RestartAtBoot has Docker start a container that our unit has started until now.
type RestartAtBoot struct{ Container docker.Container }

func (a RestartAtBoot) String() string {
	return "give " + a.Container.Name + " the restart policy unless-stopped, so that it returns after a boot"
}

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

// DeployRelease makes the stack's containers and networks those of the target.
type DeployRelease struct{ Target release.Target }

func (a DeployRelease) String() string { return cmp.Or(a.Target.Gap.String(), "start the containers") }

// AwaitHealthy waits until every service is healthy, or the time is up.
type AwaitHealthy struct{ Target release.Target }

func (AwaitHealthy) String() string { return "wait until every service is healthy" }

// Withdraw removes the containers that we deployed, and brings back those that were found before them.
type Withdraw struct{ release.Restoration }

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

// StopContainers stops containers that must not run, and removes nothing.
type StopContainers struct{ Containers []docker.Container }

func (StopContainers) String() string { return "stop the containers" }

// KeepImages holds on to the images of the stored generations, and lets go of all others. With Leaving it holds on to none.
type KeepImages struct{ Leaving bool }

func (KeepImages) String() string { return "keep the images of earlier generations" }
