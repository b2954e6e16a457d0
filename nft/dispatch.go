package nft

import (
	"fmt"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"switchgate/internal/gate/policy"
)

// portRules collects rules by protocol, with the ports that they are about. Those of one stack are added together, and in order.
type portRules map[policy.Protocol][]portEntry

type portEntry struct {
	stack string
	ports policy.PortRange
	rules []rule
}

func (p portRules) add(stack string, protocol policy.Protocol, ports policy.PortRange, rules ...rule) {
	p[protocol] = append(p[protocol], portEntry{stack, ports, rules})
}

// byPort puts the rules in chains, and returns for each protocol the lookups that lead there from a packet's port.
func (t Table) byPort(direction string, side end, rules portRules) map[policy.Protocol][]rule {
	lookups := map[policy.Protocol][]rule{}
	for protocol, entries := range rules {
		name := fmt.Sprintf("%s/%s", direction, protocol)
		singles, runs := set{key: nftables.TypeInetService}, set{key: nftables.TypeInetService, flags: unix.NFT_SET_INTERVAL}
		for _, run := range splitIntoRuns(entries) {
			first := jumpFrom(portBytes(run.ports.First), t.chainFor(name, run))
			switch run.ports.Last {
			case run.ports.First:
				singles.elements = append(singles.elements, first)
			case 65535:
				runs.addRun(first, nil)
			default:
				runs.addRun(first, portBytes(run.ports.Last+1))
			}
		}
		lookups[protocol] = slices.Concat(t.lookup(name, singles, side.loadPort(protocol)), t.lookup(name+"/ranges", runs, side.loadPort(protocol)))
	}
	return lookups
}

// portRun is ports that all have the same entries.
type portRun struct {
	ports   policy.PortRange
	entries []portEntry
}

// splitIntoRuns cuts the ports wherever an entry starts or ends, since a map's intervals may not overlap.
func splitIntoRuns(entries []portEntry) []portRun {
	var cuts []int
	for _, entry := range entries {
		cuts = append(cuts, int(entry.ports.First), int(entry.ports.Last)+1)
	}
	slices.Sort(cuts)
	cuts = slices.Compact(cuts)
	runs := make([]portRun, len(cuts))
	for _, entry := range entries {
		start, _ := slices.BinarySearch(cuts, int(entry.ports.First))
		for i := start; cuts[i] <= int(entry.ports.Last); i++ {
			runs[i].ports = policy.PortRange{First: uint16(cuts[i]), Last: uint16(cuts[i+1] - 1)}
			runs[i].entries = append(runs[i].entries, entry)
		}
	}
	return slices.DeleteFunc(runs, func(run portRun) bool { return len(run.entries) == 0 })
}

// chainFor gives each stack a chain of its own. Where stacks share a port number, a packet goes through each in turn.
func (t Table) chainFor(prefix string, run portRun) string {
	shared := fmt.Sprintf("%s/%s", prefix, run.ports)
	var chains []string
	for _, entry := range run.entries {
		name := shared + "/" + entry.stack
		t.add(name, entry.rules...)
		chains = append(chains, name)
	}
	chains = slices.Compact(chains)
	if len(chains) == 1 {
		t.chains[chains[0]] = chain{rules: final(t.chains[chains[0]].rules)}
		return chains[0]
	}
	for _, name := range chains {
		t.add(shared, rule{exprs: match{&expr.Verdict{Kind: expr.VerdictJump, Chain: name}}})
	}
	return shared
}

// final has the rules accept where they would return, which spares an admitted packet the lookups that are left.
func final(rules []rule) []rule {
	var changed []rule
	for _, r := range rules {
		last := len(r.exprs) - 1
		if verdict, ok := r.exprs[last].(*expr.Verdict); ok && verdict.Kind == expr.VerdictReturn {
			r.exprs = accept(r.exprs[:last]).exprs
		}
		changed = append(changed, r)
	}
	return changed
}
