package policy

import (
	"maps"
	"net/netip"
	"slices"

	"go4.org/netipx"
)

// addressSet is ascending ranges that do not touch. Unlike netipx.IPSet, it finds a prefix by binary search.
type addressSet []netipx.IPRange

func newAddressSet(prefixes []netip.Prefix) addressSet {
	var builder netipx.IPSetBuilder
	for _, prefix := range prefixes {
		builder.AddPrefix(prefix)
	}
	merged, _ := builder.IPSet() // An invalid prefix is left out, and so admits nobody.
	return merged.Ranges()
}

// overlapping returns the ranges that share an address with prefix, cut to it.
func (s addressSet) overlapping(prefix netip.Prefix) []netipx.IPRange {
	whole := netipx.RangeOfPrefix(prefix)
	start, _ := slices.BinarySearchFunc(s, whole.From(), func(run netipx.IPRange, address netip.Addr) int { return run.To().Compare(address) })
	var runs []netipx.IPRange
	for _, run := range s[start:] {
		if whole.To().Less(run.From()) {
			break
		}
		from := slices.MaxFunc([]netip.Addr{run.From(), whole.From()}, netip.Addr.Compare)
		to := slices.MinFunc([]netip.Addr{run.To(), whole.To()}, netip.Addr.Compare)
		runs = append(runs, netipx.IPRangeFrom(from, to))
	}
	return runs
}

// inside returns the parts of prefix that are in the set.
func (s addressSet) inside(prefix netip.Prefix) []netip.Prefix {
	var parts []netip.Prefix
	for _, run := range s.overlapping(prefix) {
		parts = run.AppendPrefixes(parts)
	}
	return parts
}

// outside returns the parts of prefix that are not in the set.
func (s addressSet) outside(prefix netip.Prefix) []netip.Prefix {
	var parts []netip.Prefix
	next := prefix.Masked().Addr()
	for _, run := range s.overlapping(prefix) {
		// An empty gap is an invalid range, which has no prefixes.
		parts = append(parts, netipx.IPRangeFrom(next, run.From().Prev()).Prefixes()...)
		next = run.To().Next()
	}
	return append(parts, netipx.IPRangeFrom(next, netipx.PrefixLastIP(prefix)).Prefixes()...)
}

// sourceSet holds the addresses that are admitted on each named interface, and under "" those admitted on all.
type sourceSet map[string]addressSet

func newSourceSet(sources []Source) sourceSet {
	prefixes := map[string][]netip.Prefix{}
	for _, source := range sources {
		prefixes[source.Interface] = append(prefixes[source.Interface], source.Prefix)
	}
	set := sourceSet{}
	for name, own := range prefixes {
		if name != "" {
			own = append(own, prefixes[""]...)
		}
		set[name] = newAddressSet(own)
	}
	return set
}

// on returns the addresses that are admitted on an interface. For "" they are those admitted on every one.
func (s sourceSet) on(name string) addressSet {
	if addresses, named := s[name]; named {
		return addresses
	}
	return s[""]
}

// within returns the parts of source that the set admits too.
func (s sourceSet) within(source Source) []Source {
	if source.Interface != "" {
		return sourcesOn(source.Interface, s.on(source.Interface).inside(source.Prefix))
	}
	var parts []Source
	for _, name := range slices.Sorted(maps.Keys(s)) {
		parts = append(parts, sourcesOn(name, s[name].inside(source.Prefix))...)
	}
	return parts
}

func sourcesOn(name string, prefixes []netip.Prefix) []Source {
	var sources []Source
	for _, prefix := range prefixes {
		sources = append(sources, Source{prefix, name})
	}
	return sources
}
