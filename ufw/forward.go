package ufw

import (
	"context"
	"slices"
	"strings"

	"switchgate/internal/policy"
)

// Docker and Tailscale accept forwarded packets before UFW sees them. These two chains,
// jumped to first, send what is bound for our bridges through UFW's route rules.
const (
	bridgesChain = "switchgate"
	judgeChain   = "switchgate-ufw"
	forwardJump  = "FORWARD -j " + bridgesChain
)

// Bridges lists the bridges of the gates whose traffic UFW must judge.
func Bridges(gates ...policy.Gate) []string {
	var names []string
	for _, gate := range gates {
		for _, bridge := range gate.Bridges {
			if !bridge.Retired {
				names = append(names, bridge.Name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func bridgeRule(bridge string) string {
	return join(bridgesChain, "! -i", bridge, "-o", bridge, "-j", judgeChain)
}

func judgeRules() []string {
	return []string{
		judgeChain + " -m conntrack --ctdir REPLY -j RETURN",
		judgeChain + " -m conntrack --ctstate RELATED -j RETURN",
		judgeChain + " -j " + ipv4.chain("user-forward"),
		judgeChain + " -j DROP",
	}
}

// Judges reports whether UFW's route rules decide what enters each of the bridges.
func (f Filter) Judges(bridges []string) bool {
	forward := f.rules["FORWARD"]
	return len(bridges) == 0 || f.Active() && len(forward) > 0 && forward[0] == forwardJump &&
		slices.Equal(f.rules[judgeChain], judgeRules()) &&
		!slices.ContainsFunc(bridges, func(bridge string) bool { return !slices.Contains(f.rules[bridgesChain], bridgeRule(bridge)) })
}

// SyncForwarding makes UFW judge exactly these bridges, and reports whether it had to write.
// While UFW is down the chains are removed, since they would drop the admitted peers too.
func SyncForwarding(ctx context.Context, bridges []string) (changed bool, err error) {
	// Docker or UFW may change the table between our read and our write.
	for range 3 {
		var filter Filter
		if filter, err = ReadFilter(ctx); err != nil {
			continue
		}
		commands := filter.forwardingCommands(bridges)
		if err = ipv4.restore(ctx, commands); err == nil {
			return len(commands) > 0, nil
		}
	}
	return false, err
}

func (f Filter) forwardingCommands(bridges []string) []string {
	var unhook []string
	for _, rule := range f.rules["FORWARD"] {
		if strings.HasSuffix(rule, " -j "+bridgesChain) {
			unhook = append(unhook, "-D "+rule)
		}
	}
	// Declaring a chain creates it, or empties it.
	commands := append([]string{":" + bridgesChain + " - [0:0]", ":" + judgeChain + " - [0:0]"}, unhook...)
	if len(bridges) == 0 || !f.Active() {
		if f.rules[bridgesChain] == nil && f.rules[judgeChain] == nil {
			return nil
		}
		return append(commands, "-X "+bridgesChain, "-X "+judgeChain)
	}
	if f.Judges(bridges) && len(unhook) == 1 && len(f.rules[bridgesChain]) == len(bridges) {
		return nil
	}
	for _, bridge := range bridges {
		commands = append(commands, "-A "+bridgeRule(bridge))
	}
	for _, rule := range judgeRules() {
		commands = append(commands, "-A "+rule)
	}
	return append(commands, "-I FORWARD 1 -j "+bridgesChain)
}
