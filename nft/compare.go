package nft

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/google/nftables/expr"
)

// Verify fails unless the kernel's table equals want.
func (c *Conn) Verify(want Table) error {
	live, err := c.Read(want.Name)
	if err != nil {
		return err
	}
	if difference := want.Difference(live); difference != "" {
		return errors.New(difference)
	}
	return nil
}

// Difference describes the first way in which live is not t. It is empty when they are equal, counters aside.
// This is the one definition of an active gate.
func (t Table) Difference(live *Table) string {
	if what := t.difference(live); what != "" {
		return fmt.Sprintf("nft table inet %s %s", t.Name, what)
	}
	return ""
}

func (t Table) difference(live *Table) string {
	switch {
	case t.Empty() && live == nil:
		return ""
	case t.Empty():
		return "is left over"
	case live == nil:
		return "is missing"
	case live.flags != 0 || live.held != t.held:
		return "is dormant, or has other flags"
	}
	for _, name := range slices.Sorted(maps.Keys(t.chains)) {
		got, exists := live.chains[name]
		if !exists || got.hook != t.chains[name].hook {
			return "has lost chain " + name + " or its hook"
		}
		if !slices.EqualFunc(t.chains[name].rules, got.rules, sameRule) {
			return "has other rules in chain " + name
		}
	}
	for _, name := range slices.Sorted(maps.Keys(t.sets)) {
		if !t.sets[name].equal(live.sets[name]) {
			return "has other elements in set " + name
		}
	}
	if len(live.chains) != len(t.chains) || len(live.sets) != len(t.sets) {
		return "has a chain or a set that is not the gate's"
	}
	return ""
}

func sameRule(want, got rule) bool {
	return want.comment == got.comment && slices.EqualFunc(want.exprs, got.exprs, func(a, b expr.Any) bool {
		if _, counts := a.(*expr.Counter); counts {
			_, counts = b.(*expr.Counter)
			return counts
		}
		return reflect.DeepEqual(a, b)
	})
}
