package ufw

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"switchgate/internal/gate/policy"
	"switchgate/internal/output/rule"
)

// reportDefeats warns of each of the administrator's rules that refuses our peers, or admits others beside them.
func (p *familyPlanner) reportDefeats(blocks []block) {
	position := map[string]int{}
	for i, b := range blocks {
		position[b.text] = i
	}
	for i, b := range blocks {
		if b.comment == commentField(p.Stack) && !p.foreign[strings.Join(b.traffic, " ")] {
			continue
		}
		met := slices.DeleteFunc(slices.Clone(p.Want), func(rule Rule) bool { return !b.meets(rule) })
		if len(met) == 0 {
			continue
		}
		if b.refuses() {
			// Refusing one address out of a wide range is deliberate, and does not count.
			if first := slices.IndexFunc(met, func(rule Rule) bool {
				return b.sourcePort() == "any" && covers(b.source(), rule.From) && (!p.filed[rule] || i < position[rule.block(p.Stack)])
			}); first >= 0 {
				p.warnOfDefeat(b, fmt.Sprintf("your UFW rule `%s` comes first, and refuses what `%s` admits", b, met[first]))
			}
		} else if !slices.ContainsFunc(met, b.admitsNoMoreThan) {
			p.outflank(met)
			// Trusting a whole network with the host, as `ufw allow in on tailscale0` does, is no oversight.
			if met[0].Out != "" || b.ports() != "any" {
				p.warnOfDefeat(b, fmt.Sprintf("your UFW rule `%s` admits more than `%s`, so UFW does not back up the nft gate there", b, met[0]))
			}
		}
	}
}

// reportUnlisted finds accepting rules that are in the kernel and not in UFW's file, as parallel ufw commands leave them.
func (p *familyPlanner) reportUnlisted(file rulesFile, filter Filter) {
	surplus := map[string]int{} // by chain, once the plan has run
	count := func(sign int, rules ...string) {
		for _, rule := range rules {
			if chain, _, _ := strings.Cut(rule, " "); targetOf(rule) == "ACCEPT" {
				surplus[chain] += sign
			}
		}
	}
	for _, command := range p.edit.commands {
		if rule, added := strings.CutPrefix(command, "-A "); added {
			count(1, rule)
		} else {
			count(-1, strings.TrimPrefix(command, "-D "))
		}
	}
	count(-1, p.edit.overrides...)
	for _, b := range file.blocks {
		count(-1, b.specifications()...)
	}
	for _, chain := range filter.family.userChains() {
		count(1, filter.rules[chain]...)
		if ours := slices.DeleteFunc(slices.Clone(p.Want), func(rule Rule) bool { return rule.chain() != chain }); surplus[chain] > 0 && len(ours) > 0 {
			p.outflank(ours)
			p.plan.Defeats = append(p.plan.Defeats, rule.UFWRuleDefeated.Says(
				"the kernel's chain "+chain+" admits traffic by a rule that `ufw status` does not list, so UFW may not back up the nft gate", "Run: sudo ufw reload"))
		}
	}
}

func (p *familyPlanner) outflank(rules []Rule) {
	for _, rule := range rules {
		p.plan.Outflanked[rule] = true
	}
}

func (p *familyPlanner) warnOfDefeat(b block, message string) {
	if slices.Contains(p.changed, b.text) {
		return
	}
	p.plan.Defeats = append(p.plan.Defeats, rule.UFWRuleDefeated.At(rule.Place{File: p.edit.family.rulesFile()}, message,
		"If that is not what you want, find it with `sudo ufw status numbered` and delete it."))
}

func (b block) refuses() bool        { return b.action == "deny" || b.action == "reject" }
func (b block) ports() string        { return b.traffic[2] }
func (b block) sourcePort() string   { return b.traffic[4] }
func (b block) source() netip.Prefix { return parsePrefix(b.traffic[5]) }

// device returns the interface that the block names for "in" or "out", if any.
func (b block) device(side string) string {
	for part := range strings.SplitSeq(b.traffic[6], "!") {
		if name, ok := strings.CutPrefix(part, side+"_"); ok {
			return name
		}
	}
	return ""
}

// meets reports whether the block judges traffic to where rule leads. An allow does so from any interface but that bridge itself.
func (b block) meets(rule Rule) bool {
	if b.traffic == nil || rule.Out != "" && b.device("in") == rule.Out {
		return false
	}
	chain, protocol, to := b.traffic[0], b.traffic[1], b.traffic[3]
	return chain == rule.chain() && (protocol == "any" || protocol == string(rule.Protocol)) &&
		sharesPort(b.ports(), rule.Ports) && parsePrefix(to).Overlaps(rule.To) &&
		(b.device("out") == "" || b.device("out") == rule.Out) &&
		(!b.refuses() || b.device("in") == "" || b.device("in") == rule.In)
}

func (b block) admitsNoMoreThan(rule Rule) bool {
	return covers(rule.From, b.source()) && (rule.In == "" || rule.In == b.device("in"))
}

// parsePrefix returns the zero prefix, which holds nothing, for what UFW never writes.
func parsePrefix(text string) netip.Prefix {
	if single, err := netip.ParseAddr(text); err == nil {
		return only(single)
	}
	prefix, _ := netip.ParsePrefix(text)
	return prefix
}

func covers(outer, inner netip.Prefix) bool {
	return outer.Bits() <= inner.Bits() && outer.Contains(inner.Addr())
}

func sharesPort(list string, ports policy.PortRange) bool {
	for item := range strings.SplitSeq(list, ",") {
		if item == "any" || ports.Overlaps(parsePorts(item)) {
			return true
		}
	}
	return false
}

func parsePorts(text string) policy.PortRange {
	firstText, lastText, _ := strings.Cut(text, ":")
	first, _ := strconv.ParseUint(firstText, 10, 16)
	last, _ := strconv.ParseUint(lastText, 10, 16)
	return policy.PortRange{First: uint16(first), Last: uint16(max(first, last))}
}
