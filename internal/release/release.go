// Package release turns a checked Compose model into something that can be deployed again, unchanged, at any later time.
package release

import (
	"cmp"
	"net/netip"
	"path/filepath"
	"reflect"
	"slices"

	"switchgate/internal/gate/policy"
	"switchgate/internal/release/bindmount"
	"switchgate/internal/state"
	"switchgate/internal/system/docker"
	"switchgate/internal/system/safefile"
	"switchgate/templates"
)

// These mark a container or a network as ours, and say which definition it was made from.
const (
	hashLabel        = "switchgate.service-hash"
	networkHashLabel = "switchgate.network-hash"
	// imageLabel is the user's name for a container's image, which it may not be running under.
	imageLabel = "switchgate.image"
)

// Release is a stack's containers, networks and directories. It is stored, and holds secrets.
type Release struct {
	Stack     string             `json:"stack"`
	Model     state.Digest       `json:"model"` // the Compose file, with every variable, image and address resolved
	Services  []Service          `json:"services"`
	Networks  []Network          `json:"networks,omitempty"`
	Borrowed  []string           `json:"borrowed,omitempty"` // external networks
	Uses      policy.Gate        `json:"uses"`
	Dirs      []bindmount.Dir    `json:"dirs,omitempty"`
	Sources   []bindmount.Source `json:"sources,omitempty"`
	Copies    []Copy             `json:"copies,omitempty"`
	PublicURL string             `json:"public_url,omitempty"`
	// Env holds the variables that Compose secrets and configs take their content from, as KEY=VALUE.
	Env []string `json:"env,omitempty"`

	// model is set in a release that has just been built, and is not stored yet.
	model []byte
}

// Service is what we check a service's containers against.
type Service struct {
	Name     string   `json:"name"`
	Hash     string   `json:"hash"`
	Image    Image    `json:"image"`
	Replicas int      `json:"replicas"`
	Networks []string `json:"networks,omitempty"` // Docker's names
	// Mounted is the images that it has as volumes.
	Mounted []Image `json:"mounted,omitempty"`
	// Written is a fingerprint of what the user's files say about it, apart from its image.
	Written state.Digest `json:"written,omitempty"`
	// Provider means that a plugin of Compose's runs it, so it has neither image nor container.
	Provider bool `json:"provider,omitempty"`

	Owner       safefile.Owner         `json:"owner"` // of its rendered configuration
	Front       *templates.Front       `json:"front,omitempty"`
	EgressProxy *templates.EgressProxy `json:"egress_proxy,omitempty"`
	AgentBinary bool                   `json:"agent_binary,omitempty"`
}

// Network is what we check a Docker network against.
type Network struct {
	Name     string            `json:"name"`
	Subnet   netip.Prefix      `json:"subnet"`
	Gateway  netip.Addr        `json:"gateway"`
	Pool     netip.Prefix      `json:"pool,omitzero"`
	Internal bool              `json:"internal,omitempty"`
	IPv6     bool              `json:"ipv6,omitempty"`
	Options  map[string]string `json:"options"`
	Hash     string            `json:"hash,omitempty"` // of its whole definition
	// Chosen means that switchgate picked the subnet, and so may pick another.
	Chosen bool `json:"chosen,omitempty"`
}

// Service looks a service up by name. A nil release has none.
func (r *Release) Service(name string) (Service, bool) {
	if r == nil {
		return Service{}, false
	}
	i, found := slices.BinarySearchFunc(r.Services, name, func(s Service, name string) int { return cmp.Compare(s.Name, name) })
	if !found {
		return Service{}, false
	}
	return r.Services[i], true
}

// Load returns a stored release, or nil for the empty digest.
func Load(store state.Store, digest state.Digest) (*Release, error) {
	release, err := store.Get[*Release](digest)
	if release == nil {
		return nil, err
	}
	if release.Stack != store.Stack || slices.ContainsFunc(release.Services, func(s Service) bool { return filepath.Base(s.Name) != s.Name || s.Name == ".." }) {
		return nil, &state.Damaged{Path: store.Path(digest), Reason: "it names another stack, or a service that cannot exist"}
	}
	if slices.ContainsFunc(release.Copies, func(c Copy) bool { return filepath.Base(c.Name) != c.Name }) {
		return nil, &state.Damaged{Path: store.Path(digest), Reason: "it names a file that cannot exist"}
	}
	return release, nil
}

// Changes says how the release differs from an earlier one, which may be nil.
func (r *Release) Changes(before *Release) []string {
	if before == nil {
		return []string{"first release"}
	}
	var changes []string
	for _, service := range r.Services {
		switch old, existed := before.Service(service.Name); {
		case !existed:
			changes = append(changes, service.Name+" is added")
		case old.Image.ID != service.Image.ID:
			changes = append(changes, service.Name+" has another image")
		case !reflect.DeepEqual(old, service):
			changes = append(changes, service.Name+" is configured differently")
		}
	}
	for _, old := range before.Services {
		if _, stays := r.Service(old.Name); !stays {
			changes = append(changes, old.Name+" is removed")
		}
	}
	return changes
}

// Moved returns the release, which may be nil, after a move of a subnet. It is false if the user's files state that subnet.
func (r *Release) Moved(move policy.Move) (*Release, bool) {
	if r == nil {
		return nil, true
	}
	i := slices.IndexFunc(r.Networks, func(n Network) bool {
		return n.Options[docker.BridgeNameOption] == move.Bridge && n.Subnet == move.From
	})
	if i < 0 {
		return r, true
	}
	moved := *r
	moved.Uses, moved.Networks, moved.Services = r.Uses.Moved(move), slices.Clone(r.Networks), slices.Clone(r.Services)
	network := &moved.Networks[i]
	network.Subnet, network.Gateway, network.Pool = move.To, move.Address(network.Gateway), move.Prefix(network.Pool)
	for j, service := range moved.Services {
		if service.EgressProxy == nil {
			continue
		}
		proxy := templates.EgressProxy{Domains: service.EgressProxy.Domains}
		for _, clients := range service.EgressProxy.Clients {
			proxy.Clients = append(proxy.Clients, move.Prefix(clients))
		}
		moved.Services[j].EgressProxy = &proxy
	}
	return &moved, network.Chosen
}
