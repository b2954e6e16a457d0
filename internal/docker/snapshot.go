package docker

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/url"
	"slices"
	"strings"
)

// Project is a Compose project as the daemon has it now.
type Project struct {
	Containers []Container
	Networks   []Network
}

// Project reads a project's containers and networks.
func (c *Client) Project(ctx context.Context, name string) (project Project, err error) {
	if project.Containers, err = c.Containers(ctx, name); err == nil {
		project.Networks, err = c.Networks(ctx, name)
	}
	return project, err
}

// Snapshot is enough to create a project again as it was, whatever has become of its Compose files.
type Snapshot struct {
	Containers []json.RawMessage `json:"containers"`
	Networks   []Network         `json:"networks"`
}

// Snapshot records the project. It holds the containers' environments, and so their secrets.
func (p Project) Snapshot() Snapshot {
	snapshot := Snapshot{Networks: p.Networks}
	for _, container := range p.Containers {
		snapshot.Containers = append(snapshot.Containers, container.raw)
	}
	return snapshot
}

// Project returns the project as it was.
func (s Snapshot) Project() Project {
	project := Project{Networks: s.Networks}
	for _, raw := range s.Containers {
		if container, err := parseContainer(raw); err == nil {
			project.Containers = append(project.Containers, container)
		}
	}
	return project
}

// Restore brings back a snapshot, and leaves alone whatever is still as it was.
// The caller has removed the containers that replaced the snapshot's.
func (c *Client) Restore(ctx context.Context, name string, snapshot Snapshot) error {
	if err := c.restoreNetworks(ctx, name, snapshot.Networks); err != nil {
		return err
	}
	now, err := c.Project(ctx, name)
	if err != nil {
		return err
	}
	var errs []error
	var running []string
	for _, old := range snapshot.Project().Containers {
		var err error
		i := slices.IndexFunc(now.Containers, func(live Container) bool { return live.Name == old.Name })
		if i >= 0 && now.Containers[i].Stranded(now.Networks) {
			err, i = c.Remove(ctx, now.Containers[i:i+1]), -1
		}
		if err == nil && i < 0 {
			err = c.recreate(ctx, old)
		}
		if errs = append(errs, err); err == nil && old.State.Running {
			running = append(running, old.Name)
		}
	}
	for _, container := range running {
		errs = append(errs, c.act(ctx, "/containers/"+container+"/start"))
	}
	return errors.Join(errs...)
}

func (c *Client) restoreNetworks(ctx context.Context, project string, old []Network) error {
	live, err := c.Networks(ctx, project)
	if err != nil {
		return err
	}
	same := func(a Network) func(Network) bool {
		return func(b Network) bool {
			subnetA, poolA := a.Pool(true)
			subnetB, poolB := b.Pool(true)
			return a.Name == b.Name && subnetA == subnetB && poolA.IPRange == poolB.IPRange && a.Bridge() == b.Bridge()
		}
	}
	for _, network := range live {
		if !slices.ContainsFunc(old, same(network)) {
			err = errors.Join(err, c.RemoveNetwork(ctx, network))
		}
	}
	for _, network := range old {
		if !slices.ContainsFunc(live, same(network)) {
			// The gate knows the bridge by its name, which Docker would otherwise take from the new ID.
			if network.Driver == "bridge" {
				options := map[string]string{BridgeNameOption: network.Bridge()}
				maps.Copy(options, network.Options)
				network.Options = options
			}
			network.ID = ""
			err = errors.Join(err, post(ctx, c, "/networks/create", network))
		}
	}
	return err
}

// object passes through the fields of a request that we have no reason to know.
type object map[string]json.RawMessage

func set[T any](o object, key string, value T) { o[key], _ = json.Marshal(value) }

func (c *Client) recreate(ctx context.Context, old Container) error {
	type endpoint struct {
		IPAMConfig, Aliases, Links, DriverOpts json.RawMessage `json:",omitempty"`
	}
	var inspected struct {
		Config, HostConfig object
		NetworkSettings    struct{ Networks map[string]endpoint }
	}
	if err := json.Unmarshal(old.raw, &inspected); err != nil {
		return err
	}
	request := inspected.Config
	keepVolumes(old, inspected.HostConfig)
	set(request, "Image", old.Image)
	set(request, "HostConfig", inspected.HostConfig)
	set(request, "NetworkingConfig", struct{ EndpointsConfig map[string]endpoint }{inspected.NetworkSettings.Networks})
	return post(ctx, c, "/containers/create?name="+url.QueryEscape(old.Name), request)
}

// keepVolumes names the anonymous volumes, or the new container would get empty ones.
func keepVolumes(old Container, hostConfig object) {
	var binds []string
	var mounts []object
	_ = json.Unmarshal(hostConfig["Binds"], &binds) // either may be absent
	_ = json.Unmarshal(hostConfig["Mounts"], &mounts)
	for _, volume := range old.Mounts {
		if volume.Type != "volume" || slices.ContainsFunc(binds, func(bind string) bool { return strings.HasPrefix(bind, volume.Name+":") }) {
			continue
		}
		target, _ := json.Marshal(volume.Destination)
		if i := slices.IndexFunc(mounts, func(mount object) bool { return string(mount["Target"]) == string(target) }); i >= 0 {
			set(mounts[i], "Source", volume.Name)
		} else {
			binds = append(binds, volume.Name+":"+volume.Destination)
		}
	}
	set(hostConfig, "Binds", binds)
	set(hostConfig, "Mounts", mounts)
}
