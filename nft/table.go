// Package nft turns the gates of all stacks into switchgate's own inet table, loads it in one transaction, and reads it back.
package nft

import (
	"strings"

	"github.com/google/nftables/expr"
)

// The names of the gate's two copies. They have the same content, and a packet must pass both.
const (
	// TableName is the ordinary table, which any process can load and which outlasts it.
	TableName = "switchgate"
	// HeldName is the table that only the guard's socket can change, so that a flush leaves it.
	HeldName = TableName + ".held"
)

// Table is the whole content of one inet table.
type Table struct {
	Name string
	// held tables carry the kernel's owner flag: only their socket can change them, and they end with it.
	held   bool
	flags  uint32
	sets   map[string]set
	chains map[string]chain
	// peerSets has, by fingerprint, the name of each set of sources that has been rendered.
	peerSets map[string]string
}

type chain struct {
	hook  hook // It is zero for a chain that is only jumped to.
	rules []rule
}

type hook struct {
	attached bool
	number   uint32
	priority int32
	drops    bool // This is its policy, which for ours is always to accept.
}

type rule struct {
	comment string
	exprs   []expr.Any
}

func newTable(name string) Table {
	return Table{Name: name, sets: map[string]set{}, chains: map[string]chain{}, peerSets: map[string]string{}}
}

// Empty reports whether the table guards nothing. The kernel should then not have it at all.
func (t Table) Empty() bool { return len(t.chains) == 0 }

// Held returns the copy of t that survives `nft flush ruleset`. It runs just before t, so its counters see every packet.
func (t Table) Held() Table {
	held := newTable(HeldName)
	held.held, held.sets = true, t.sets
	for name, c := range t.chains {
		if c.hook.attached {
			c.hook.priority--
		}
		held.chains[name] = c
	}
	return held
}

// IsOurs reports whether a table of that name may be one that switchgate loads, or loaded in an earlier version.
func IsOurs(table string) bool {
	return table == TableName || table == HeldName || strings.HasPrefix(table, TableName+"-")
}
