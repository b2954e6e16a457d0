package docker

import (
	"context"
	"encoding/json"
	"net/netip"
	"slices"
	"strings"
)

// BridgeNameOption is the driver option that names a network's bridge.
const BridgeNameOption = "com.docker.network.bridge.name"

// Network is a Docker network. Its fields are also the request that would create it again.
type Network struct {
	ID         string `json:"Id,omitempty"`
	Name       string
	Driver     string
	Internal   bool
	Attachable bool
	EnableIPv6 bool
	IPAM       struct {
		Driver  string
		Options map[string]string
		Config  []AddressPool
	}
	Options map[string]string
	Labels  map[string]string
}

// AddressPool is one subnet of a network.
type AddressPool struct {
	Subnet             string
	Gateway            string          `json:",omitempty"`
	IPRange            string          `json:",omitempty"`
	AuxiliaryAddresses json.RawMessage `json:",omitempty"`
}

// Key is the network's name in the Compose file.
func (n Network) Key() string { return n.Labels[networkLabel] }

// Bridge is the name of the network's interface, or "" if it has another driver.
func (n Network) Bridge() string {
	if name := n.Options[BridgeNameOption]; name != "" || n.Driver != "bridge" {
		return name
	}
	return "br-" + n.ID[:min(12, len(n.ID))]
}

// Pool returns the network's first subnet of a family, and its settings.
func (n Network) Pool(is4 bool) (netip.Prefix, AddressPool) {
	for _, pool := range n.IPAM.Config {
		if subnet, err := netip.ParsePrefix(pool.Subnet); err == nil && subnet.Addr().Is4() == is4 {
			return subnet.Masked(), pool
		}
	}
	return netip.Prefix{}, AddressPool{}
}

// Networks returns the networks that Compose made for a project, by name.
func (c *Client) Networks(ctx context.Context, project string) ([]Network, error) {
	networks, err := c.get[[]Network](ctx, "/networks?"+filter("label", ProjectLabel+"="+project))
	slices.SortFunc(networks, func(a, b Network) int { return strings.Compare(a.Name, b.Name) })
	return networks, err
}

// RemoveNetwork fails while a running container is attached.
func (c *Client) RemoveNetwork(ctx context.Context, network Network) error {
	return c.remove(ctx, "/networks/"+network.ID)
}

// Stranded reports whether the container is attached to a network that has since been made anew. It cannot start again.
func (c Container) Stranded(networks []Network) bool {
	return slices.ContainsFunc(networks, func(network Network) bool {
		attachment, attached := c.NetworkSettings.Networks[network.Name]
		return attached && attachment.NetworkID != "" && attachment.NetworkID != network.ID
	})
}

// AttachedTo reports whether the container joins the named network.
func (c Container) AttachedTo(name string) bool {
	_, attached := c.NetworkSettings.Networks[name]
	return attached
}

// Guests lists the running containers on a network that are not the project's.
func (c *Client) Guests(ctx context.Context, network Network, project string) ([]string, error) {
	listed, err := c.get[[]summary](ctx, "/containers/json?"+filter("network", network.ID))
	var guests []string
	for _, container := range listed {
		if container.Labels[ProjectLabel] != project || container.Labels[oneOffLabel] == "True" {
			guests = append(guests, container.name())
		}
	}
	return guests, err
}
