package ufw

import (
	"context"
	"maps"
	"slices"
	"strings"

	"switchgate/internal/gate/policy"
	"switchgate/internal/output/finding"
	"switchgate/internal/output/rule"
)

// Docker and Tailscale accept forwarded packets before UFW sees them. These two chains,
// jumped to first, send what is bound for our bridges through UFW's route rules.
const (
	bridgesChain = "switchgate"
	judgeChain   = "switchgate-ufw"
	forwardJump  = "FORWARD -j " + bridgesChain
)

// skipKnownFlows comes first, so that only a connection's first packet pays for the list of bridges and for UFW's rules.
// The nft gate is what cuts an open connection.
const skipKnownFlows = bridgesChain + " -m conntrack --ctstate RELATED,ESTABLISHED -j RETURN"

const dockerUserChain = "DOCKER-USER"

// Bridge is a bridge whose traffic UFW must judge.
type Bridge struct {
	Name string
	// Admits means that the gate has route rules into it.
	Admits bool
}

// Bridges lists the bridges of the gates that UFW must judge, by name.
func Bridges(gates ...policy.Gate) []Bridge {
	admits := map[string]bool{}
	for _, gate := range gates {
		rules := Rules(gate)
		for _, bridge := range gate.Bridges {
			// While containers are still on a subnet that the bridge is to lose, no rule names them.
			if !slices.ContainsFunc(gate.Bridges, func(old policy.Bridge) bool { return old.Retired && old.Name == bridge.Name }) {
				admits[bridge.Name] = slices.ContainsFunc(rules, func(rule Rule) bool { return rule.Out == bridge.Name && rule.family() == ipv4 })
			}
		}
	}
	var bridges []Bridge
	for _, name := range slices.Sorted(maps.Keys(admits)) {
		bridges = append(bridges, Bridge{name, admits[name]})
	}
	return bridges
}

// readyToJudge leaves out each bridge that has lost all its route rules, as after `ufw reset`, or has none yet.
// UFW would drop its admitted peers, and the nft gate keeps the others out.
func (f Filter) readyToJudge(bridges []Bridge) []Bridge {
	ruled := map[string]bool{}
	for _, rule := range f.rules[ipv4.chain("user-forward")] {
		_, rest, _ := strings.Cut(rule, " -o ")
		name, _, _ := strings.Cut(rest, " ")
		ruled[name] = true
	}
	return slices.DeleteFunc(slices.Clone(bridges), func(bridge Bridge) bool { return !f.Active() || bridge.Admits && !ruled[bridge.Name] })
}

func bridgeRule(bridge string) string {
	return join(bridgesChain, "! -i", bridge, "-o", bridge, "-j", judgeChain)
}

func isBridgeRule(rule string) bool {
	words := strings.Fields(rule)
	return len(words) > 3 && rule == bridgeRule(words[3])
}

func (f Filter) judgeRules() []string {
	var rules []string
	// UFW's accept is final, so the bans that an administrator or fail2ban keeps in DOCKER-USER have to come before it.
	if refuses, accepts := f.verdicts(dockerUserChain); refuses && !accepts {
		rules = append(rules, judgeChain+" -j "+dockerUserChain)
	}
	return append(rules, judgeChain+" -j "+ipv4.chain("user-forward"), judgeChain+" -j DROP")
}

// verdicts says whether a chain, with those that it leads to, can refuse or accept a new connection without UFW's route rules.
func (f Filter) verdicts(start string) (refuses, accepts bool) {
	seen := map[string]bool{ipv4.chain("user-forward"): true}
	for queue := []string{start}; len(queue) > 0; queue = queue[1:] {
		if seen[queue[0]] {
			continue
		}
		seen[queue[0]] = true
		for _, rule := range f.rules[queue[0]] {
			switch target := targetOf(rule); target {
			case "DROP", "REJECT":
				refuses = true
			case "ACCEPT":
				accepts = accepts || !strings.HasSuffix(rule, "conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT")
			default:
				queue = append(queue, target)
			}
		}
	}
	return refuses, accepts
}

// targetOf takes the last jump in a rule, since a comment, which comes earlier, may hold any text.
func targetOf(rule string) string {
	start := max(strings.LastIndex(rule, " -j "), strings.LastIndex(rule, " -g "))
	if start < 0 {
		return ""
	}
	target, _, _ := strings.Cut(rule[start+len(" -j "):], " ")
	return target
}

// skippedBans reports a DOCKER-USER chain that cannot be put before UFW's rules, because it would overrule them.
func (f Filter) skippedBans() finding.List {
	if refuses, accepts := f.verdicts(dockerUserChain); !refuses || !accepts {
		return nil
	}
	return finding.List{rule.DockerUserSkipped.Says(
		"DOCKER-USER holds ACCEPT rules that would overrule UFW, so peers that the gate admits skip it, and its DROP and REJECT rules too",
		"Make those ACCEPT rules RETURN, and the chain applies again.")}
}

// Judges reports whether UFW's route rules decide what enters each of the bridges.
func (f Filter) Judges(bridges []Bridge) bool {
	forward, listed := f.rules["FORWARD"], f.rules[bridgesChain]
	return len(bridges) == 0 || f.Active() && len(forward) > 0 && forward[0] == forwardJump &&
		slices.Equal(f.rules[judgeChain], f.judgeRules()) &&
		len(listed) > 0 && listed[0] == skipKnownFlows &&
		!slices.ContainsFunc(listed[1:], func(rule string) bool { return !isBridgeRule(rule) }) &&
		!slices.ContainsFunc(bridges, func(bridge Bridge) bool { return !slices.Contains(listed, bridgeRule(bridge.Name)) })
}

// SyncForwarding makes UFW judge exactly these bridges, and reports whether it had to write.
// While UFW is down the chains are removed, since they would drop the admitted peers too.
func SyncForwarding(ctx context.Context, bridges []Bridge) (changed bool, err error) {
	// Docker or UFW may change the table between our read and our write.
	for range 3 {
		var filter Filter
		filter, err = ipv4.read(ctx)
		if err != nil {
			continue
		}
		commands := filter.forwardingCommands(bridges)
		err = ipv4.restore(ctx, commands)
		if err == nil {
			return len(commands) > 0, nil
		}
	}
	return false, err
}

// ForwardsExactly reports whether SyncForwarding would have nothing to write.
func (f Filter) ForwardsExactly(bridges []Bridge) bool {
	return len(f.forwardingCommands(bridges)) == 0
}

func (f Filter) forwardingCommands(bridges []Bridge) []string {
	bridges = f.readyToJudge(bridges)
	var unhook []string
	for _, rule := range f.rules["FORWARD"] {
		if strings.HasSuffix(rule, " -j "+bridgesChain) {
			unhook = append(unhook, "-D "+rule)
		}
	}
	// Declaring a chain creates it, or empties it.
	commands := append([]string{":" + bridgesChain + " - [0:0]", ":" + judgeChain + " - [0:0]"}, unhook...)
	if len(bridges) == 0 {
		if f.rules[bridgesChain] == nil && f.rules[judgeChain] == nil {
			return nil
		}
		return append(commands, "-X "+bridgesChain, "-X "+judgeChain)
	}
	if f.Judges(bridges) && len(unhook) == 1 && len(f.rules[bridgesChain]) == 1+len(bridges) {
		return nil
	}
	commands = append(commands, "-A "+skipKnownFlows)
	for _, bridge := range bridges {
		commands = append(commands, "-A "+bridgeRule(bridge.Name))
	}
	for _, rule := range f.judgeRules() {
		commands = append(commands, "-A "+rule)
	}
	return append(commands, "-I FORWARD 1 -j "+bridgesChain)
}
