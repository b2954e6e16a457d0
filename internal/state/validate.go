package state

import (
	"path/filepath"
	"slices"
	"strings"

	"switchgate/internal/gate/policy"
	"switchgate/internal/release/bindmount"
	"switchgate/internal/system/syspath"
)

// flaw says what is wrong with a state whose checksum is right. Nothing in it may aim a change at the wrong thing.
func (s State) flaw() string {
	ledgers := []Ledger{s.Ledger}
	var dirs []bindmount.Need
	if s.Pending != nil {
		dirs = s.Pending.Dirs
	}
	if s.Provisional != nil {
		ledgers, dirs = append(ledgers, s.Provisional.Before), slices.Concat(dirs, s.Provisional.Dirs)
		if !strings.HasPrefix(s.Provisional.Timer, "switchgate-") || strings.Contains(s.Provisional.Timer, "/") {
			return "it names a timer that is not ours"
		}
	}
	for _, ledger := range ledgers {
		if ledger.CurrentGeneration().Number != ledger.Current {
			return "its current generation is missing"
		}
		if slices.ContainsFunc(ledger.Generations, Generation.flawed) {
			return "a generation is malformed"
		}
	}
	switch {
	case s.Found != "" && !s.Found.valid():
		return "it names an object that cannot exist"
	case slices.ContainsFunc(dirs, flawedNeed):
		return "it names a directory that cannot be a bind mount"
	case slices.ContainsFunc(s.UFW, Lease.flawed):
		return "a UFW rule is malformed"
	}
	return ""
}

func (g Generation) flawed() bool {
	return g.Number < 1 || g.Parent >= g.Number || !g.Policy.valid() || !g.Inputs.valid() || g.Release != "" && !g.Release.valid()
}

func (l Lease) flawed() bool {
	return !l.From.IsValid() || !l.To.IsValid() || l.Protocol != policy.TCP && l.Protocol != policy.UDP || strings.ContainsAny(l.In+l.Out, " \t\r\n\"'!")
}

func flawedNeed(need bindmount.Need) bool {
	return !filepath.IsAbs(need.Path) || filepath.Clean(need.Path) != need.Path || syspath.Reserved(need.Path) ||
		need.Missing < 0 || need.Missing > strings.Count(need.Path, "/")
}
