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
	"switchgate/internal/system/safefile"
	"switchgate/templates"
)

// These mark a container or a network as ours, and say which definition it was made from.
const (
	hashLabel        = "switchgate.service-hash"
	networkHashLabel = "switchgate.network-hash"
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
	PublicURL string             `json:"public_url,omitempty"`
	// Env holds the variables that Compose secrets and configs take their content from, as KEY=VALUE.
	Env []string `json:"env,omitempty"`
}

// Service is what we check a service's containers against.
type Service struct {
	Name     string   `json:"name"`
	Hash     string   `json:"hash"`
	Image    Image    `json:"image"`
	Replicas int      `json:"replicas"`
	Networks []string `json:"networks,omitempty"` // Docker's names

	Owner       safefile.Owner         `json:"owner"` // of its rendered configuration
	Front       *templates.Front       `json:"front,omitempty"`
	EgressProxy *templates.EgressProxy `json:"egress_proxy,omitempty"`
	AgentBinary bool                   `json:"agent_binary,omitempty"`
}

// Image is an image by ID, and our own tag for it, which never moves.
type Image struct {
	ID  string `json:"id"`
	Tag string `json:"tag"`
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
}

// Service looks a service up by name.
func (r *Release) Service(name string) (Service, bool) {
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
