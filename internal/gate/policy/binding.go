package policy

import (
	"cmp"
	"net/netip"
	"slices"
)

// leadsWhere reports whether the bindings share host ports, and map them to the same ports of one service.
func (b Binding) leadsWhere(other Binding) bool {
	return b.Service == other.Service && b.Protocol == other.Protocol && b.Host.Overlaps(other.Host) &&
		b.Target-b.Host.First == other.Target-other.Host.First
}

// Overlaps reports whether one packet could be meant for both bindings.
func (b Binding) Overlaps(other Binding) bool {
	return b.Protocol == other.Protocol && b.Host.Overlaps(other.Host) &&
		(b.Address == other.Address || !b.Address.IsValid() || !other.Address.IsValid())
}

// Targets returns the container ports behind the binding.
func (b Binding) Targets() PortRange {
	return PortRange{b.Target, b.Target + (b.Host.Last - b.Host.First)}
}

// Serves reports whether a peer of that address family can reach the binding at all.
func (b Binding) Serves(peer netip.Addr) bool {
	return !b.Address.IsValid() || b.Address.Is4() == peer.Is4()
}

// MergeBindings sorts bindings, drops repeats and joins consecutive ports into runs.
func MergeBindings(bindings []Binding) []Binding {
	slices.SortFunc(bindings, func(a, b Binding) int {
		return cmp.Or(cmp.Compare(a.Service, b.Service), cmp.Compare(a.Protocol, b.Protocol), a.Address.Compare(b.Address),
			cmp.Compare(a.Host.First, b.Host.First), cmp.Compare(a.Target, b.Target))
	})
	var merged []Binding
	for _, next := range slices.Compact(bindings) {
		if n := len(merged); n > 0 {
			last := &merged[n-1]
			if last.Service == next.Service && last.Protocol == next.Protocol && last.Address == next.Address &&
				last.Host.Last+1 == next.Host.First && last.Targets().Last+1 == next.Target {
				last.Host.Last = next.Host.Last
				continue
			}
		}
		merged = append(merged, next)
	}
	return merged
}
