package nft

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"go4.org/netipx"

	"switchgate/internal/policy"
)

// set is an interval set.
type set struct {
	name   string
	key    nftables.SetDatatype
	bounds []bound // ascending
}

// bound starts an interval, or is the first key after one. An interval with no end runs to the highest key.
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

// addressSet merges prefixes of one family, as the kernel refuses intervals that overlap.
func addressSet(prefixes []netip.Prefix) set {
	var builder netipx.IPSetBuilder
	for _, prefix := range prefixes {
		builder.AddPrefix(prefix)
	}
	merged, _ := builder.IPSet() // an invalid prefix is left out, and so admits nobody
	s := set{key: nftables.TypeIP6Addr}
	if prefixes[0].Addr().Is4() {
		s.key = nftables.TypeIPAddr
	}
	for _, interval := range merged.Ranges() {
		s.bounds = append(s.bounds, bound{key: string(interval.From().AsSlice())})
		if after := interval.To().Next(); after.IsValid() {
			s.bounds = append(s.bounds, bound{key: string(after.AsSlice()), end: true})
		}
	}
	return s
}

func portSet(ranges []policy.PortRange) set {
	slices.SortFunc(ranges, func(a, b policy.PortRange) int { return cmp.Compare(a.First, b.First) })
	s := set{key: nftables.TypeInetService}
	for i := 0; i < len(ranges); {
		first, last := ranges[i].First, ranges[i].Last
		for i++; i < len(ranges) && int(ranges[i].First) <= int(last)+1; i++ {
			last = max(last, ranges[i].Last)
		}
		s.bounds = append(s.bounds, bound{key: string(portBytes(first))})
		if last < 65535 {
			s.bounds = append(s.bounds, bound{key: string(portBytes(last + 1)), end: true})
		}
	}
	return s
}

func (s set) equal(other set) bool {
	return s.key.Bytes == other.key.Bytes && slices.Equal(s.bounds, other.bounds)
}
