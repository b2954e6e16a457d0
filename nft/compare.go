package nft

import (
	"errors"
	"fmt"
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
func (t Table) Difference(live *Table) string {
	if what := t.difference(live); what != "" {
		return fmt.Sprintf("nft table inet %s %s", t.Name, what)
	}
	return ""
}

func (t Table) difference(live *Table) string {
	switch {
	case live == nil:
		return "is missing"
	case live.flags != 0 || live.held != t.held:
		return "is dormant, or has other flags"
	case len(live.chains) != len(t.chains):
		return fmt.Sprintf("has %d chains instead of %d", len(live.chains), len(t.chains))
	case len(live.sets) != len(t.sets):
		return fmt.Sprintf("has %d sets instead of %d", len(live.sets), len(t.sets))
	}
	for _, want := range t.sets {
		if !slices.ContainsFunc(live.sets, func(s set) bool { return s.name == want.name && s.equal(want) }) {
			return "has other elements in set " + want.name
		}
	}
	for _, want := range t.chains {
		got, exists := live.chain(want.name)
		if !exists || got.hook != want.hook {
			return "has lost chain " + want.name + " or its hook"
		}
		if !slices.EqualFunc(want.rules, got.rules, sameRule) {
			return "has other rules in chain " + want.name
		}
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
