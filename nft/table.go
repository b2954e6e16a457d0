// Package nft turns a gate into switchgate's own inet tables, loads them in one transaction, and reads them back.
package nft

import (
	"strings"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
)

const (
	tablePrefix = "switchgate-"
	heldSuffix  = ".held" // no stack name has a dot
)

// Table is the whole content of one inet table.
type Table struct {
	Name string
	// held tables carry the kernel's owner flag: only their socket can change them, and they end with it.
	held   bool
	flags  uint32
	sets   []set
	chains []chain
}

type chain struct {
	name  string
	hook  hook // zero for a chain that is only jumped to
	rules []rule
}

type hook struct {
	attached bool
	number   nftables.ChainHook
	priority nftables.ChainPriority
	drops    bool // its policy, which for ours is always accept
}

type rule struct {
	comment string
	exprs   []expr.Any
}

// TableName is the name of a stack's ordinary table.
func TableName(stack string) string { return tablePrefix + stack }

// HeldName is the name of the stack's table that only the guard can change.
func HeldName(stack string) string { return TableName(stack) + heldSuffix }

// Guards reports whether t, which may be nil, is a held table with rules in it.
func (t *Table) Guards() bool { return t != nil && t.held && len(t.chains) > 0 }

// StackOf returns the stack that a table belongs to, if it is one of ours.
func StackOf(table string) (stack string, ours bool) {
	return strings.CutPrefix(strings.TrimSuffix(table, heldSuffix), tablePrefix)
}

// Held returns the copy of t that survives `nft flush ruleset`. It runs just before t, so its counters see every packet.
func (t Table) Held() Table {
	held := Table{Name: t.Name + heldSuffix, held: true, sets: t.sets}
	for _, c := range t.chains {
		if c.hook.attached {
			c.hook.priority--
		}
		held.chains = append(held.chains, c)
	}
	return held
}

func (t Table) handle() *nftables.Table {
	return &nftables.Table{Family: nftables.TableFamilyINet, Name: t.Name}
}

func (t Table) chain(name string) (chain, bool) {
	for _, c := range t.chains {
		if c.name == name {
			return c, true
		}
	}
	return chain{}, false
}
