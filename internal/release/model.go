package release

import (
	"bytes"
	"encoding/json"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"switchgate/internal/gate/policy"
	"switchgate/internal/state"
)

// Links is what ties a service to the others and to the host, going by the stored Compose file.
type Links struct {
	// Needs is the services that it cannot start without.
	Needs []string
	// Follows is the services that it must be made anew with, as it shares their namespaces or restarts with them.
	Follows []string
	// Paths is what it mounts from the host.
	Paths []string
	// Volumes is Docker's names for its named volumes.
	Volumes []string
	// Awaited means that another service waits for it to complete.
	Awaited bool
}

func (r *Release) modelIn(store state.Store) ([]byte, error) {
	if r.model != nil {
		return r.model, nil
	}
	return store.Read(r.Model)
}

func readLinks(model []byte) (map[string]Links, error) {
	type reference struct{ Type, Source string }
	type definitions map[string]struct{ File, Name string }
	var file struct {
		Services map[string]struct {
			DependsOn map[string]struct {
				Condition string
				Restart   bool
				Required  *bool
			} `json:"depends_on"`
			NetworkMode               string `json:"network_mode"`
			Pid, Ipc                  string
			VolumesFrom               []string `json:"volumes_from"`
			Volumes, Configs, Secrets []reference
		}
		Volumes, Configs, Secrets definitions
	}
	// The file has every dollar sign doubled.
	if err := json.Unmarshal(bytes.ReplaceAll(model, []byte("$$"), []byte("$")), &file); err != nil {
		return nil, err
	}
	all, awaited := map[string]Links{}, map[string]bool{}
	for name, service := range file.Services {
		var links Links
		for _, other := range slices.Sorted(maps.Keys(service.DependsOn)) {
			dependency := service.DependsOn[other]
			shares := slices.Contains([]string{service.NetworkMode, service.Pid, service.Ipc}, types.ServicePrefix+other) ||
				slices.ContainsFunc(service.VolumesFrom, func(from string) bool { return strings.HasPrefix(from+":", other+":") })
			if shares || dependency.Restart {
				links.Follows = append(links.Follows, other)
			}
			if dependency.Required == nil || *dependency.Required {
				links.Needs = append(links.Needs, other)
			}
			awaited[other] = awaited[other] || dependency.Condition == types.ServiceConditionCompletedSuccessfully
		}
		for _, volume := range service.Volumes {
			switch volume.Type {
			case types.VolumeTypeBind:
				links.Paths = append(links.Paths, volume.Source)
			case types.VolumeTypeVolume:
				links.Volumes = append(links.Volumes, file.Volumes[volume.Source].Name)
			}
		}
		for _, config := range service.Configs {
			links.Paths = append(links.Paths, file.Configs[config.Source].File)
		}
		for _, secret := range service.Secrets {
			links.Paths = append(links.Paths, file.Secrets[secret.Source].File)
		}
		all[name] = links
	}
	for name, links := range all {
		links.Awaited = awaited[name]
		all[name] = links
	}
	return all, nil
}

// mapping is a part of a Compose file, of which only a few keys are changed.
type mapping map[string]any

func (m mapping) at(key string) mapping {
	child, _ := m[key].(map[string]any)
	return child
}

// adapt returns the stored Compose file with the target's services, images and networks.
func (t Target) adapt(model []byte) ([]byte, error) {
	var file mapping
	decoder := json.NewDecoder(bytes.NewReader(model))
	decoder.UseNumber()
	if err := decoder.Decode(&file); err != nil {
		return nil, err
	}
	services := file.at("services")
	leftOut := func(name string, _ any) bool { return !t.runs(name) }
	maps.DeleteFunc(services, leftOut)
	for name := range services {
		service, run := services.at(name), t.services[name]
		maps.DeleteFunc(service.at("depends_on"), leftOut)
		if run.reference == "" {
			continue
		}
		service["image"] = run.reference
		if stored, _ := t.Release.Service(name); stored.Replicas != run.replicas {
			service["scale"] = run.replicas
			delete(service.at("deploy"), "replicas")
		}
	}
	for key := range file.at("networks") {
		t.adaptNetwork(file, key)
	}
	adapted, err := json.Marshal(file)
	return escapeForYAML(adapted), err
}

func (t Target) adaptNetwork(file mapping, key string) {
	network := file.at("networks").at(key)
	i := slices.IndexFunc(t.Release.Networks, func(n Network) bool { return n.Name == network["name"] })
	if i < 0 {
		return
	}
	wanted := t.Release.Networks[i]
	readdress := func(address func(string) any) {
		for name := range file.at("services") {
			attachment := file.at("services").at(name).at("networks").at(key)
			if fixed, ok := attachment["ipv4_address"].(string); ok {
				attachment["ipv4_address"] = address(fixed)
			}
		}
	}
	if live, stays := t.keptNetworks[wanted.Name]; stays {
		// Compose would make the network anew under the containers that are on it, or ask it for an address that it lacks.
		file.at("networks")[key] = mapping{"name": wanted.Name, "external": true}
		readdress(func(fixed string) any {
			if live == wanted.Subnet {
				return fixed
			}
			return ""
		})
		return
	}
	if !wanted.Chosen {
		return
	}
	// A subnet that we chose comes first in the list, and may have moved since the file was stored.
	pools, _ := network.at("ipam")["config"].([]any)
	pools[0] = mapping{"subnet": wanted.Subnet.String(), "gateway": wanted.Gateway.String(), "ip_range": wanted.Pool.String()}
	readdress(func(fixed string) any {
		address, _ := netip.ParseAddr(fixed) // We wrote it.
		return policy.AddressIn(wanted.Subnet, address).String()
	})
}
