package compose

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/compose-spec/compose-go/v2/format"
	"github.com/compose-spec/compose-go/v2/types"

	"switchgate/internal/output/rule"
)

// definitionID names a service, network, volume, secret or config.
type definitionID struct{ section, name string }

func (id definitionID) compare(other definitionID) int {
	return cmp.Or(strings.Compare(id.section, other.section), strings.Compare(id.name, other.name))
}

// index finds the line of a list item or mapping entry by what Compose merges it on.
type index map[string]field

// find returns what each file says at path below a definition, in the order in which they merge.
// A number in path counts list items across the files.
func (m *Model) find(id definitionID, path []string) []field {
	layers := surviving(m.layers[id])
	for _, key := range path {
		position, err := strconv.Atoi(key)
		var below []field
		for _, layer := range layers {
			items := layer.value.items
			if f := layer.value.field(key); f.value != nil {
				below = append(below, f)
			} else if err == nil && position >= 0 && position < len(items) {
				below = append(below, field{line: items[position].line, value: items[position]})
			}
			position -= len(items)
		}
		layers = surviving(below)
	}
	return layers
}

// surviving drops the layers that a later !override or !reset replaces.
func surviving(layers []field) []field {
	for i, layer := range slices.Backward(layers) {
		if layer.value.replaces {
			return layers[i:]
		}
	}
	return layers
}

func (m *Model) items(id definitionID, attribute string) []*node {
	var all []*node
	for _, layer := range m.find(id, []string{attribute}) {
		all = append(all, layer.value.list()...)
	}
	return all
}

func (m *Model) place(id definitionID, path []string) rule.Place {
	var place rule.Place
	for ; len(path) > 0 && place.File == ""; path = path[:len(path)-1] {
		if layers := m.find(id, path); layers != nil {
			place = layers[len(layers)-1].place()
		}
	}
	if layers := m.layers[id]; place.File == "" && layers != nil {
		// The first file to define it, and not a base that it extends.
		place = layers[max(0, slices.IndexFunc(layers, func(f field) bool { return f.key == id.name }))].place()
	}
	if id.section == "services" {
		place.Service = id.name
	}
	return place
}

// Place returns the line that sets a service's attribute, or else the nearest line above it.
func (m *Model) Place(service string, path ...string) rule.Place {
	return m.PlaceOf("services", service, path...)
}

// PlaceOf is Place for any top-level section, such as "networks".
func (m *Model) PlaceOf(section, name string, path ...string) rule.Place {
	return m.place(definitionID{section, name}, path)
}

// index builds, once, the index of a service's attribute. A list item comes to keys as a field with no key.
func (m *Model) index(service, attribute string, keys func(field) []string) index {
	id := definitionID{attribute, service}
	if m.indexes[id] == nil {
		m.indexes[id] = index{}
		for _, layer := range m.find(definitionID{"services", service}, []string{attribute}) {
			entries := slices.Clip(layer.value.fields)
			for _, item := range layer.value.items {
				entries = append(entries, field{line: item.line, value: item})
			}
			for _, entry := range entries {
				for _, key := range keys(entry) {
					m.indexes[id][key] = entry
				}
			}
		}
	}
	return m.indexes[id]
}

func (m *Model) itemPlace(service, attribute, key string, keys func(field) []string) rule.Place {
	item, ok := m.index(service, attribute, keys)[key]
	if !ok {
		return m.Place(service, attribute)
	}
	place := item.place()
	place.Service = service
	return place
}

// PortPlace returns the line that publishes a port.
func (m *Model) PortPlace(service string, port types.ServicePortConfig) rule.Place {
	key := func(address, published, protocol string) string {
		return address + " " + published + " " + cmp.Or(protocol, "tcp")
	}
	return m.itemPlace(service, "ports", key(port.HostIP, port.Published, port.Protocol), func(f field) []string {
		if long := f.value; long.kind == kindMapping {
			return []string{key(long.get("host_ip").string(), long.get("published").string(), long.get("protocol").string())}
		}
		ports, _ := types.ParsePortConfig(f.value.text) // the model has loaded, so it parses
		keys := make([]string, len(ports))
		for i, p := range ports {
			keys[i] = key(p.HostIP, p.Published, p.Protocol)
		}
		return keys
	})
}

// VolumePlace returns the line that mounts something at target.
func (m *Model) VolumePlace(service, target string) rule.Place {
	return m.itemPlace(service, "volumes", strings.TrimSuffix(target, "/"), func(f field) []string {
		volume, _ := format.ParseVolume(f.value.text) // empty for the long form
		return []string{strings.TrimSuffix(cmp.Or(volume.Target, f.value.get("target").string()), "/")}
	})
}

// PlacedUse is a Use and the line that has it.
type PlacedUse struct {
	Use
	Place rule.Place
}

// Uses returns the variables that a service depends on, but none from a value that a later file replaces.
func (m *Model) Uses(service string) []PlacedUse {
	var all []PlacedUse
	add := func(uses []Use, place rule.Place) {
		place.Service = service
		for _, use := range uses {
			all = append(all, PlacedUse{use, place})
		}
	}
	for _, v := range m.Environment(service) {
		add(v.Uses, v.Place)
	}
	id, seen := definitionID{"services", service}, map[string]bool{"environment": true}
	for _, definition := range surviving(m.layers[id]) {
		for _, attribute := range definition.value.fields {
			if seen[attribute.key] {
				continue
			}
			seen[attribute.key] = true
			layers := m.find(id, []string{attribute.key})
			if last := layers[len(layers)-1]; last.value.kind == kindString || attribute.key == "command" || attribute.key == "entrypoint" {
				layers = []field{last}
			}
			for _, layer := range layers {
				layer.value.scalars(func(n *node) { add(n.uses, n.place()) })
			}
		}
	}
	return all
}

// EmptyHosts returns each variable that stands for a port's host address and is empty.
func (m *Model) EmptyHosts(service string) []PlacedUse {
	var all []PlacedUse
	for _, item := range m.items(definitionID{"services", service}, "ports") {
		if host := item.get("host_ip"); host != nil {
			item = host
		}
		if len(item.uses) > 0 && (item.text == "" || item.text[0] == ':' && strings.Count(item.text, ":") == 2) {
			place := item.place().WithKey(item.uses[0].Name)
			place.Service = service
			all = append(all, PlacedUse{item.uses[0], place})
		}
	}
	return all
}
