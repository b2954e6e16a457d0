package ufw

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"switchgate/internal/output/finding"
)

// Request is the rules that a stack wants, and those that it may have written before.
type Request struct {
	Stack  string
	Want   []Rule
	Leased []Rule
	Force  bool // replace leased rules that someone has changed
}

// Plan is what it takes to meet a Request.
type Plan struct {
	Add, Remove []Rule
	Leases      []Rule // the wanted rules that are, or will be, ours
	Findings    finding.List
	Outflanked  map[Rule]bool // wanted rules beside which an administrator's rule admits other peers too
	Overridden  []string      // the text of each changed rule that Force replaces

	edits []edit
}

// edit is the plan for one address family.
type edit struct {
	family   family
	text     string // the new file; empty if it stays
	commands []string
	// overrides are deletions of rules in a form that we cannot look up, so each may fail.
	overrides []string
}

// Changes reports whether the plan writes anything.
func (p Plan) Changes() bool { return len(p.edits) > 0 }

// Plan compares the request with UFW's files and the kernel. It takes the IPv4 table so that callers can read it ahead.
func (r Request) Plan(ctx context.Context, filter Filter) (Plan, error) {
	plan := Plan{Outflanked: map[Rule]bool{}}
	if slices.ContainsFunc(r.Want, func(rule Rule) bool { return rule.Out != "" }) {
		plan.Findings = filter.skippedBans()
	}
	if err := r.planFamily(&plan, filter); err != nil {
		return plan, err
	}
	isIPv6 := func(rule Rule) bool { return rule.family() == ipv6 }
	if !slices.ContainsFunc(r.Want, isIPv6) && !slices.ContainsFunc(r.Leased, isIPv6) {
		return plan, nil
	}
	filter6, err := ipv6.read(ctx)
	if err != nil {
		return plan, err
	}
	if filter.Active() && !filter6.Active() && filter6.unreadable == "" && slices.ContainsFunc(r.Want, isIPv6) {
		plan.Findings = append(plan.Findings, finding.Finding{
			Rule: "ufw-ipv6-off", Severity: finding.Warning, Message: "UFW does not manage IPv6, and so drops the IPv6 peers that this stack admits",
			Fix: "Set IPV6=yes in /etc/default/ufw, then run: sudo ufw reload",
		})
	}
	return plan, r.planFamily(&plan, filter6)
}

func (r Request) planFamily(plan *Plan, filter Filter) error {
	plan.Findings = append(plan.Findings, filter.Unreadable()...)
	path := filter.family.rulesFile()
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // UFW is not installed, which the caller learns from Active
	} else if err != nil {
		return err
	}
	file, ok := parseRulesFile(string(text), filter.family)
	if !ok {
		return finding.Refuse("ufw-file", path+" has lost its `### END RULES ###` line", "Restore the file, or have UFW rewrite it by adding a rule.")
	}
	p := familyPlanner{Request: r, plan: plan, edit: edit{family: filter.family}, foreign: map[string]bool{}, filed: map[Rule]bool{}}
	file.blocks = p.keep(file.blocks)
	p.reportDefeats(file.blocks)
	file.blocks = p.add(file.blocks)
	if rewritten := file.String(); rewritten != string(text) {
		p.edit.text = rewritten
	}
	p.syncKernel(filter)
	p.reportUnlisted(file, filter)
	if p.edit.text != "" || len(p.edit.commands) > 0 {
		plan.edits = append(plan.edits, p.edit)
	}
	return nil
}

type familyPlanner struct {
	Request
	plan    *Plan
	edit    edit
	foreign map[string]bool // traffic that someone else has a rule for
	filed   map[Rule]bool   // our rules that were in the file
	changed []string        // the text of each block that is reported as a conflict
}

func (p *familyPlanner) byTraffic(rules []Rule) map[string]Rule {
	index := make(map[string]Rule, len(rules))
	for _, rule := range rules {
		if rule.family() == p.edit.family {
			index[rule.traffic()] = rule
		}
	}
	return index
}

// keep drops the blocks of ours that are no longer wanted, and reports those that someone has changed.
func (p *familyPlanner) keep(blocks []block) []block {
	wanted, leased := p.byTraffic(p.Want), p.byTraffic(p.Leased)
	return slices.DeleteFunc(blocks, func(b block) bool {
		traffic := strings.Join(b.traffic, " ")
		rule, isWanted := wanted[traffic]
		old, isLeased := leased[traffic]
		if isLeased {
			rule = old
		}
		switch {
		case (isWanted || isLeased) && b.text == rule.block(p.Stack):
			p.filed[rule] = true
			return !isWanted
		case !isLeased && b.comment != commentField(p.Stack):
		case p.Force:
			p.plan.Overridden = append(p.plan.Overridden, b.text)
			p.edit.overrides = append(p.edit.overrides, b.specifications()...)
			return true
		default:
			p.plan.Findings = append(p.plan.Findings, finding.Finding{
				Rule: "conflict", Severity: finding.Error, File: p.edit.family.rulesFile(),
				Message: fmt.Sprintf("the UFW rule `%s` was changed since switchgate wrote it, and is left as it is; the nft gate still decides", b),
				Fix:     "Delete it with ufw, or add --force to replace it and keep a copy.",
			})
			p.changed = append(p.changed, b.text)
			if isLeased {
				p.plan.Leases = append(p.plan.Leases, old) // or the next run would take it for the administrator's own
			}
		}
		p.foreign[traffic] = true
		return false
	})
}

func (p *familyPlanner) add(blocks []block) []block {
	for _, rule := range p.Want {
		if rule.family() != p.edit.family || p.foreign[rule.traffic()] {
			continue
		}
		p.plan.Leases = append(p.plan.Leases, rule)
		if !p.filed[rule] {
			blocks = append(blocks, block{text: rule.block(p.Stack)})
		}
	}
	return blocks
}

// syncKernel checks the kernel apart from the file, as ufw itself can leave the two at odds.
func (p *familyPlanner) syncKernel(filter Filter) {
	live := map[string]int{}
	for _, chain := range filter.family.userChains() {
		for _, rule := range filter.rules[chain] {
			live[rule]++
		}
	}
	wanted := p.byTraffic(p.Want)
	for _, rule := range p.Leased {
		if _, stays := wanted[rule.traffic()]; stays || rule.family() != filter.family || p.foreign[rule.traffic()] {
			continue
		}
		if p.filed[rule] || live[rule.saved()] > 0 {
			p.plan.Remove = append(p.plan.Remove, rule)
		}
		for ; live[rule.saved()] > 0; live[rule.saved()]-- {
			p.edit.commands = append(p.edit.commands, "-D "+rule.specification())
		}
	}
	for _, rule := range p.Want {
		if rule.family() != filter.family || p.foreign[rule.traffic()] {
			continue
		}
		unloaded := filter.Active() && live[rule.saved()] == 0
		if unloaded {
			p.edit.commands = append(p.edit.commands, "-A "+rule.specification())
		}
		if unloaded || !p.filed[rule] {
			p.plan.Add = append(p.plan.Add, rule)
		}
	}
}
