package docker

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"switchgate/internal/gate/policy"
)

// The labels that Compose puts on what it makes.
const (
	ProjectLabel = "com.docker.compose.project"
	serviceLabel = "com.docker.compose.service"
	oneOffLabel  = "com.docker.compose.oneoff"
	replicaLabel = "com.docker.compose.container-number"
	hashLabel    = "com.docker.compose.config-hash"
	networkLabel = "com.docker.compose.network"
)

// Container is the part of `docker inspect` that we read.
type Container struct {
	ID           string `json:"Id"`
	Name         string
	Image        string
	Created      time.Time
	RestartCount int
	State        struct {
		Status    string
		Running   bool
		OOMKilled bool
		Pid       int
		ExitCode  int
		Error     string
		StartedAt time.Time
		Health    *struct{ Status string }
	}
	Config struct {
		Image       string
		Tty         bool
		StopTimeout *int
		Labels      map[string]string
	}
	HostConfig struct {
		NetworkMode   string
		RestartPolicy struct{ Name string }
		PortBindings  portMap
	}
	NetworkSettings struct {
		Ports    portMap
		Networks map[string]struct{ NetworkID, IPAddress string }
	}
	Mounts []Mount

	raw json.RawMessage
}

// Mount is a volume or bind of a container.
type Mount struct {
	Type, Name, Source, Destination string
	RW                              bool
}

// Anonymous reports whether it is a volume whose name Docker made up.
func (m Mount) Anonymous() bool { return m.Type == "volume" && IsAnonymous(m.Name) }

// IsAnonymous reports whether Docker made up a volume's name.
func IsAnonymous(volume string) bool {
	return len(volume) == 64 && strings.Trim(volume, "0123456789abcdef") == ""
}

// ComposeLabels make Compose take a container for an outdated one of a service.
func ComposeLabels(project, service string, replica int) map[string]string {
	return map[string]string{ProjectLabel: project, serviceLabel: service, replicaLabel: strconv.Itoa(replica), oneOffLabel: "False", hashLabel: "outdated"}
}

// Replica is the container's number within its service, from 1.
func (c Container) Replica() int {
	number, _ := strconv.Atoi(c.Config.Labels[replicaLabel])
	return number
}

type portMap map[string][]struct {
	HostIP   string `json:"HostIp"`
	HostPort string
}

// Service is the Compose service that the container runs.
func (c Container) Service() string { return c.Config.Labels[serviceLabel] }

// Bindings lists the host ports that the container has, or will have when it starts.
func (c Container) Bindings() []policy.Binding {
	var bindings []policy.Binding
	for _, ports := range []portMap{c.NetworkSettings.Ports, c.HostConfig.PortBindings} {
		for target, published := range ports {
			number, protocol, _ := strings.Cut(target, "/")
			for _, host := range published {
				binding := policy.Binding{
					Service: c.Service(), Address: hostAddress(host.HostIP), Protocol: policy.Protocol(protocol),
					Host: policy.Single(portNumber(host.HostPort)), Target: portNumber(number),
				}
				if binding.Host.First != 0 && (binding.Protocol == policy.TCP || binding.Protocol == policy.UDP) {
					bindings = append(bindings, binding)
				}
			}
		}
	}
	return policy.MergeBindings(bindings)
}

func portNumber(text string) uint16 {
	number, _ := strconv.ParseUint(text, 10, 16)
	return uint16(number)
}

// summary is a line of `docker ps`.
type summary struct {
	ID     string `json:"Id"`
	Names  []string
	Labels map[string]string
	Ports  []struct {
		IP, Type                string
		PublicPort, PrivatePort uint16
	}
}

func (s summary) name() string { return strings.TrimPrefix(strings.Join(s.Names, " "), "/") }

// hostAddress is the zero address for a wildcard.
func hostAddress(text string) netip.Addr {
	if address, _ := netip.ParseAddr(text); !address.IsUnspecified() {
		return address
	}
	return netip.Addr{}
}

// Containers returns a Compose project's service containers, running or not, by name.
func (c *Client) Containers(ctx context.Context, project string) ([]Container, error) {
	containers, err := c.Labelled(ctx, ProjectLabel+"="+project)
	return slices.DeleteFunc(containers, Container.OneOff), err
}

// OneOff reports whether `docker compose run` made the container.
func (c Container) OneOff() bool { return c.Config.Labels[oneOffLabel] == "True" }

// HasStarted reports whether the container has ever run.
func (c Container) HasStarted() bool { return !c.State.StartedAt.IsZero() }

// ReturnsAtBoot reports whether Docker starts the container by itself, however it ended.
func (c Container) ReturnsAtBoot() bool {
	return c.HostConfig.RestartPolicy.Name == "always" || c.HostConfig.RestartPolicy.Name == "unless-stopped"
}

// RestartUnlessStopped gives a container that restart policy, without restarting it.
func (c *Client) RestartUnlessStopped(ctx context.Context, container Container) error {
	type restartPolicy struct{ Name string }
	return c.post(ctx, "/containers/"+container.ID+"/update", struct{ RestartPolicy restartPolicy }{restartPolicy{"unless-stopped"}})
}

// VolumeCreated returns when a volume was made. The error wraps ErrNotFound if there is none.
func (c *Client) VolumeCreated(ctx context.Context, name string) (time.Time, error) {
	volume, err := c.get[struct{ CreatedAt time.Time }](ctx, "/volumes/"+url.PathEscape(name))
	return volume.CreatedAt, err
}

// Labelled returns every container with a label, given as KEY=VALUE.
func (c *Client) Labelled(ctx context.Context, label string) ([]Container, error) {
	listed, err := c.get[[]summary](ctx, "/containers/json?all=1&"+filter("label", label))
	if err != nil {
		return nil, err
	}
	containers := make([]Container, len(listed))
	var group errgroup.Group
	group.SetLimit(8)
	for i, entry := range listed {
		group.Go(func() error {
			raw, err := c.get[json.RawMessage](ctx, "/containers/"+entry.ID+"/json")
			if errors.Is(err, ErrNotFound) {
				return nil // removed since it was listed
			} else if err != nil {
				return err
			}
			containers[i], err = parseContainer(raw)
			return err
		})
	}
	err = group.Wait()
	containers = slices.DeleteFunc(containers, func(container Container) bool { return container.ID == "" })
	slices.SortFunc(containers, func(a, b Container) int { return strings.Compare(a.Name, b.Name) })
	return containers, err
}

func parseContainer(raw json.RawMessage) (Container, error) {
	container := Container{raw: raw}
	err := json.Unmarshal(raw, &container)
	container.Name = strings.TrimPrefix(container.Name, "/")
	return container, err
}

// Published is a port that some running container has on the host.
type Published struct {
	Container string
	Project   string
	policy.Binding
}

// AllPublished lists the ports of every running container.
func (c *Client) AllPublished(ctx context.Context) ([]Published, error) {
	listed, err := c.get[[]summary](ctx, "/containers/json")
	var published []Published
	for _, container := range listed {
		var bindings []policy.Binding
		for _, port := range container.Ports {
			if port.PublicPort != 0 {
				bindings = append(bindings, policy.Binding{Address: hostAddress(port.IP), Protocol: policy.Protocol(port.Type), Host: policy.Single(port.PublicPort), Target: port.PrivatePort})
			}
		}
		for _, binding := range policy.MergeBindings(bindings) {
			published = append(published, Published{container.name(), container.Labels[ProjectLabel], binding})
		}
	}
	return published, err
}

// Stop stops the containers together, each with its own grace period.
func (c *Client) Stop(ctx context.Context, containers []Container) error {
	var group errgroup.Group
	group.SetLimit(32)
	for _, container := range containers {
		group.Go(func() error {
			if err := c.act(ctx, "/containers/"+container.ID+"/stop"); !errors.Is(err, ErrNotFound) {
				return err
			}
			return nil
		})
	}
	return group.Wait()
}

// Remove stops and removes the containers. Their volumes stay.
func (c *Client) Remove(ctx context.Context, containers []Container) error {
	errs := []error{c.Stop(ctx, containers)}
	for _, container := range containers {
		errs = append(errs, c.remove(ctx, "/containers/"+container.ID+"?force=1"))
	}
	return errors.Join(errs...)
}

// Rename gives a container another name.
func (c *Client) Rename(ctx context.Context, container Container, name string) error {
	return c.act(ctx, "/containers/"+container.ID+"/rename?name="+url.QueryEscape(name))
}

// Log returns the end of a container's output.
func (c *Client) Log(ctx context.Context, container Container) ([]byte, error) {
	stream, err := c.call(ctx, http.MethodGet, "/containers/"+container.ID+"/logs?stdout=1&stderr=1&tail=200", nil)
	if container.Config.Tty {
		return stream, err
	}
	// Each frame has a header of eight bytes that ends with its length.
	var log []byte
	for len(stream) >= 8 {
		end := min(len(stream), 8+int(binary.BigEndian.Uint32(stream[4:])))
		log, stream = append(log, stream[8:end]...), stream[end:]
	}
	return log, err
}
