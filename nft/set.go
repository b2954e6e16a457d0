package nft

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"go4.org/netipx"

	"switchgate/internal/gate/policy"
)

// set holds single keys, or with intervals runs of them.
type set struct {
	name      string
	key       nftables.SetDatatype
	intervals bool
	bounds    []bound // ascending
}

// bound is a key. In a set of intervals it starts one, or is the first key after one; with no end, that runs to the highest key.
type bound struct {
	key string
	end bool
}

func (b bound) compare(other bound) int {
	if b.key != other.key || b.end == other.end {
		return cmp.Compare(b.key, other.key)
	} else if b.end {
		return -1
	}
	return 1
}

// setPair keeps single keys apart from runs. They are then hashed, which costs a packet the same for any number of them.
type setPair struct{ singles, runs set }

// add takes runs in ascending order. after is empty for a run that ends at the highest key.
func (p *setPair) add(first, last, after []byte) {
	if slices.Equal(first, last) {
		p.singles.bounds = append(p.singles.bounds, bound{key: string(first)})
		return
	}
	if p.runs.bounds = append(p.runs.bounds, bound{key: string(first)}); len(after) > 0 {
		p.runs.bounds = append(p.runs.bounds, bound{key: string(after), end: true})
	}
}

func (p *setPair) sets(key nftables.SetDatatype) []set {
	p.singles.key, p.runs.key, p.runs.intervals = key, key, true
	return slices.DeleteFunc([]set{p.singles, p.runs}, func(s set) bool { return len(s.bounds) == 0 })
}

// addressSets merges prefixes of one family, as the kernel refuses intervals that overlap.
func addressSets(prefixes []netip.Prefix) []set {
	var builder netipx.IPSetBuilder
	for _, prefix := range prefixes {
		builder.AddPrefix(prefix)
	}
	merged, _ := builder.IPSet() // an invalid prefix is left out, and so admits nobody
	var pair setPair
	for _, run := range merged.Ranges() {
		pair.add(run.From().AsSlice(), run.To().AsSlice(), run.To().Next().AsSlice())
	}
	if prefixes[0].Addr().Is4() {
		return pair.sets(nftables.TypeIPAddr)
	}
	return pair.sets(nftables.TypeIP6Addr)
}

func portSets(ranges []policy.PortRange) []set {
	slices.SortFunc(ranges, func(a, b policy.PortRange) int { return cmp.Compare(a.First, b.First) })
	var pair setPair
	for i := 0; i < len(ranges); {
		first, last := ranges[i].First, ranges[i].Last
		for i++; i < len(ranges) && int(ranges[i].First) <= int(last)+1; i++ {
			last = max(last, ranges[i].Last)
		}
		var after []byte
		if last < 65535 {
			after = portBytes(last + 1)
		}
		pair.add(portBytes(first), portBytes(last), after)
	}
	return pair.sets(nftables.TypeInetService)
}

func (s set) equal(other set) bool {
	return s.key.Bytes == other.key.Bytes && s.intervals == other.intervals && slices.Equal(s.bounds, other.bounds)
}
