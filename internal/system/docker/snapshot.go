package docker

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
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
	project.Containers, err = c.Containers(ctx, name)
	if err == nil {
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

// Without returns the snapshot less a service's containers.
func (s Snapshot) Without(service string) Snapshot {
	s.Containers = slices.DeleteFunc(slices.Clone(s.Containers), func(raw json.RawMessage) bool {
		container, _ := parseContainer(raw) // One that cannot be read is never restored.
		return container.Service() == service
	})
	return s
}

// Restore brings back a snapshot, and leaves alone whatever is still as it was.
// The caller has removed the containers that replaced the snapshot's. images has, by service, the ID that one is made from.
func (c *Client) Restore(ctx context.Context, name string, snapshot Snapshot, images map[string]string) error {
	if err := c.restoreNetworks(ctx, name, snapshot.Networks); err != nil {
		return err
	}
	now, err := c.Project(ctx, name)
	if err != nil {
		return err
	}
	// A container that shares another's namespaces comes after it, and follows it when it is made anew.
	containers := snapshot.Project().Containers
	slices.SortStableFunc(containers, func(a, b Container) int { return len(a.references(containers)) - len(b.references(containers)) })
	var errs []error
	for _, old := range containers {
		old.Image = cmp.Or(images[old.Service()], old.Image)
		if err := c.restoreContainer(ctx, old, containers, now); err != nil {
			errs = append(errs, fmt.Errorf("bring back the container %s: %w", old.Name, err))
		}
	}
	return errors.Join(errs...)
}

// references lists the others whose namespaces or volumes the container shares.
func (c Container) references(others []Container) []Container {
	var inspected struct{ HostConfig json.RawMessage }
	_ = json.Unmarshal(c.raw, &inspected) // it has been parsed once already
	return slices.DeleteFunc(slices.Clone(others), func(other Container) bool { return !bytes.Contains(inspected.HostConfig, []byte(other.ID)) })
}

func (c *Client) restoreContainer(ctx context.Context, old Container, siblings []Container, now Project) (err error) {
	shared := old.references(siblings)
	gone := func(other Container) bool {
		return !slices.ContainsFunc(now.Containers, func(live Container) bool { return live.ID == other.ID })
	}
	i := slices.IndexFunc(now.Containers, func(live Container) bool { return live.Name == old.Name })
	if i >= 0 && (now.Containers[i].Stranded(now.Networks) || slices.ContainsFunc(shared, gone)) {
		err, i = c.Remove(ctx, now.Containers[i:i+1]), -1
	}
	if err == nil && i < 0 {
		for _, other := range shared {
			old.raw = bytes.ReplaceAll(old.raw, []byte(other.ID), []byte(other.Name))
		}
		err = c.recreate(ctx, old)
	}
	if err == nil && old.State.Running {
		err = c.act(ctx, "/containers/"+old.Name+"/start")
	}
	return err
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
			err = errors.Join(err, c.post(ctx, "/networks/create", network))
		}
	}
	return err
}

// object passes through the fields of a request that we have no reason to know.
type object map[string]json.RawMessage

func (o object) set[T any](key string, value T) { o[key], _ = json.Marshal(value) }

func (c *Client) recreate(ctx context.Context, old Container) error {
	type endpoint struct {
		IPAMConfig, Aliases, Links, DriverOpts, GwPriority json.RawMessage `json:",omitempty"`
		MacAddress                                         string          `json:",omitempty"`
	}
	var inspected struct {
		Config, HostConfig object
		NetworkSettings    struct{ Networks map[string]endpoint }
	}
	if err := json.Unmarshal(old.raw, &inspected); err != nil {
		return err
	}
	request := inspected.Config
	if strings.HasPrefix(old.HostConfig.NetworkMode, "container:") {
		delete(request, "Hostname") // inspect reports these, and create refuses them
		delete(request, "ExposedPorts")
	}
	keepVolumes(old, inspected.HostConfig)
	for name, attachment := range inspected.NetworkSettings.Networks {
		// Docker gives this one to whichever container has the address next.
		if attachment.MacAddress == derivedMAC(old.NetworkSettings.Networks[name].IPAddress) {
			attachment.MacAddress = ""
			inspected.NetworkSettings.Networks[name] = attachment
		}
	}
	// The user's name for the image is kept unless it has moved.
	if named, _ := c.Image(ctx, old.Config.Image); named.ID != old.Image {
		request.set("Image", old.Image)
	}
	request.set("HostConfig", inspected.HostConfig)
	request.set("NetworkingConfig", struct{ EndpointsConfig map[string]endpoint }{inspected.NetworkSettings.Networks})
	return c.post(ctx, "/containers/create?name="+url.QueryEscape(old.Name), request)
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
			mounts[i].set("Source", volume.Name)
		} else {
			binds = append(binds, volume.Name+":"+volume.Destination)
		}
	}
	hostConfig.set("Binds", binds)
	hostConfig.set("Mounts", mounts)
}

// derivedMAC is the address that Docker, before version 28, makes up from a container's IPv4 address.
func derivedMAC(address string) string {
	parsed, _ := netip.ParseAddr(address) // A stopped container has neither.
	return net.HardwareAddr(append([]byte{0x02, 0x42}, parsed.AsSlice()...)).String()
}
