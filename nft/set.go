package nft

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"go4.org/netipx"
	"golang.org/x/sys/unix"
)

// set holds single keys, or with NFT_SET_INTERVAL runs of them. With NFT_SET_MAP each leads to a chain.
type set struct {
	key      nftables.SetDatatype
	flags    uint32
	elements []element // ascending
	// capacity is how many elements the kernel's set can hold. It is known only of one that was read.
	capacity int
}

// element is a key. In a set of intervals it starts one, or is the first key after one; with no end, that runs to the highest key.
type element struct {
	key     string
	end     bool
	verdict int32
	chain   string
}

func jumpFrom(key []byte, chain string) element {
	return element{key: string(key), verdict: unix.NFT_JUMP, chain: chain}
}

func (e element) compare(other element) int {
	if e.key != other.key || e.end == other.end {
		return cmp.Compare(e.key, other.key)
	} else if e.end {
		return -1
	}
	return 1
}

func (s set) equal(other set) bool {
	return s.key.Bytes == other.key.Bytes && s.flags == other.flags && slices.Equal(s.elements, other.elements)
}

// canBecome reports whether a change of elements turns the live set s into want. Only plain keys are changed in place.
func (s set) canBecome(want set) bool {
	return s.flags == 0 && want.flags == 0 && s.key.Bytes == want.key.Bytes && len(s.elements)+len(want.without(s)) <= s.capacity
}

// without returns the elements of s that other lacks.
func (s set) without(other set) []element {
	return slices.DeleteFunc(slices.Clone(s.elements), func(e element) bool {
		_, found := slices.BinarySearchFunc(other.elements, e, element.compare)
		return found
	})
}

// fingerprint identifies a set by its content, so that ports share equal lists.
func (s set) fingerprint() string {
	hash := sha256.New()
	fmt.Fprintln(hash, s.key.Bytes, s.flags)
	for _, e := range s.elements {
		hash.Write([]byte(e.key))
	}
	return fmt.Sprintf("%x", hash.Sum(nil)[:12])
}

// addressSets merges prefixes of one family, as the kernel refuses intervals that overlap.
// Single addresses go in a set of their own. They are then hashed, which costs a packet the same for any number of them.
func addressSets(prefixes []netip.Prefix) []set {
	var builder netipx.IPSetBuilder
	for _, prefix := range prefixes {
		builder.AddPrefix(prefix)
	}
	merged, _ := builder.IPSet() // An invalid prefix is left out, and so admits nobody.
	key := addressKey(prefixes[0].Addr())
	singles, runs := set{key: key}, set{key: key, flags: unix.NFT_SET_INTERVAL}
	for _, run := range merged.Ranges() {
		first := element{key: string(run.From().AsSlice())}
		if run.From() == run.To() {
			singles.elements = append(singles.elements, first)
		} else {
			runs.addRun(first, run.To().Next().AsSlice())
		}
	}
	return slices.DeleteFunc([]set{singles, runs}, func(s set) bool { return len(s.elements) == 0 })
}

// addRun takes runs in ascending order. after is empty for a run that ends at the highest key.
func (s *set) addRun(first element, after []byte) {
	s.elements = append(s.elements, first)
	if len(after) > 0 {
		s.elements = append(s.elements, element{key: string(after), end: true})
	}
}

func addressKey(like netip.Addr) nftables.SetDatatype {
	if like.Is4() {
		return nftables.TypeIPAddr
	}
	return nftables.TypeIP6Addr
}
