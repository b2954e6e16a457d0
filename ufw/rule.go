// Package ufw keeps switchgate's exact rules in UFW's files and in the kernel, and makes them count for Docker's bridges.
//
// It writes what the ufw command would write, without its few hundred milliseconds a rule.
package ufw

import (
	"encoding/hex"
	"fmt"
	"net/netip"
	"strings"

	"switchgate/internal/gate/policy"
)

// Rule is an allow rule. With Out it is a route rule, and otherwise an input rule.
type Rule struct {
	In       string
	Out      string
	Protocol policy.Protocol
	From     netip.Prefix
	To       netip.Prefix
	Ports    policy.PortRange
}

// String is the rule as arguments to the ufw command.
func (r Rule) String() string {
	verb := "allow"
	if r.Out != "" {
		verb = "route allow"
	}
	return join(verb, option("in on", r.In), option("out on", r.Out), "proto", string(r.Protocol),
		"from", address(r.From), "to", address(r.To), "port", r.ports())
}

func (r Rule) family() family {
	if r.To.Addr().Is4() {
		return ipv4
	}
	return ipv6
}

func (r Rule) chain() string {
	if r.Out != "" {
		return r.family().chain("user-forward")
	}
	return r.family().chain("user-input")
}

func (r Rule) ports() string { return strings.Replace(r.Ports.String(), "-", ":", 1) }

// traffic is the rule's tuple without action or comment. UFW keeps one rule for each.
func (r Rule) traffic() string {
	direction := "in"
	switch {
	case r.In != "" && r.Out != "":
		direction = "in_" + r.In + "!out_" + r.Out
	case r.In != "":
		direction = "in_" + r.In
	case r.Out != "":
		direction = "out_" + r.Out
	}
	return join(r.chain(), string(r.Protocol), r.ports(), address(r.To), "any", address(r.From), direction)
}

// block is the rule's text in UFW's file.
func (r Rule) block(stack string) string {
	action := "allow"
	if r.Out != "" {
		action = "route:allow"
	}
	_, tuple, _ := strings.Cut(r.traffic(), " ")
	return fmt.Sprintf("\n%s%s %s %s\n-A %s\n", tupleMarker, action, tuple, commentField(stack), r.specification())
}

func commentField(stack string) string {
	return "comment=" + hex.EncodeToString([]byte("switchgate-"+stack))
}

// asRule returns the rule that the block is, if it is exactly what we would write for the stack.
func (b block) asRule(stack string) (Rule, bool) {
	if b.traffic == nil || b.comment != commentField(stack) {
		return Rule{}, false
	}
	rule := Rule{
		In: b.device("in"), Out: b.device("out"), Protocol: policy.Protocol(b.traffic[1]),
		From: b.source(), To: parsePrefix(b.traffic[3]), Ports: parsePorts(b.ports()),
	}
	return rule, rule.block(stack) == b.text
}

// specification is the rule for iptables, in the order that UFW writes it.
func (r Rule) specification() string {
	var several, one string
	if r.Ports.First == r.Ports.Last {
		one = "--dport " + r.ports()
	} else {
		several = "-m multiport --dports " + r.ports()
	}
	return join(r.chain(), option("-i", r.In), option("-o", r.Out), "-p", string(r.Protocol), several,
		option("-d", unlessAny(r.To, address(r.To))), one, option("-s", unlessAny(r.From, address(r.From))), "-j ACCEPT")
}

// saved is the rule as iptables-save prints it.
func (r Rule) saved() string {
	ports := fmt.Sprintf("-m %s --dport %s", r.Protocol, r.ports())
	if r.Ports.First != r.Ports.Last {
		ports = "-m multiport --dports " + r.ports()
	}
	return join(r.chain(), option("-s", unlessAny(r.From, r.From.String())), option("-d", unlessAny(r.To, r.To.String())),
		option("-i", r.In), option("-o", r.Out), "-p", string(r.Protocol), ports, "-j ACCEPT")
}

func address(prefix netip.Prefix) string {
	if prefix.IsSingleIP() {
		return prefix.Addr().String()
	}
	return prefix.String()
}

func unlessAny(prefix netip.Prefix, text string) string {
	if prefix.Bits() == 0 {
		return ""
	}
	return text
}

func option(name, value string) string {
	if value == "" {
		return ""
	}
	return name + " " + value
}

func join(words ...string) string { return strings.Join(strings.Fields(strings.Join(words, " ")), " ") }
