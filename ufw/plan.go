package ufw

import (
	"fmt"
	"slices"
	"strings"

	"switchgate/internal/output/finding"
	"switchgate/internal/output/rule"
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
	Defeats     finding.List  // about other people's rules that undo ours
	Outflanked  map[Rule]bool // wanted rules beside which an administrator's rule admits other peers too
	Overridden  []string      // the text of each changed rule that Force replaces

	edits []edit
}

// edit is the plan for one address family.
type edit struct {
	family   family
	text     string // the new file; empty if it stays
	commands []string
	// loads and unloads are what the commands add to the kernel and take from it.
	loads, unloads []Rule
	// overrides are deletions of rules in a form that we cannot look up, so each may fail.
	overrides []string
}

// Changes reports whether the plan writes anything.
func (p Plan) Changes() bool { return len(p.edits) > 0 }

// Plan compares the request with UFW's files and the kernel. It changes nothing, and reads nothing.
func (r Request) Plan(host Host) (Plan, error) {
	plan := Plan{Outflanked: map[Rule]bool{}}
	if slices.ContainsFunc(r.Want, func(rule Rule) bool { return rule.Out != "" }) {
		plan.Findings = host.Filter.skippedBans()
	}
	if err := r.planFamily(&plan, host.Filter, host.File); err != nil || host.Filter6 == nil {
		return plan, err
	}
	if host.Filter.Active() && !host.Filter6.Active() && host.Filter6.unreadable == "" && HasIPv6(r.Want) {
		plan.Findings = append(plan.Findings, rule.UFWIPv6Off.Says("UFW does not manage IPv6, and so drops the IPv6 peers that this stack admits",
			"Set IPV6=yes in /etc/default/ufw, then run: sudo ufw reload"))
	}
	err := r.planFamily(&plan, *host.Filter6, host.File6)
	return plan, err
}

func (r Request) planFamily(plan *Plan, filter Filter, text *string) error {
	plan.Findings = append(plan.Findings, filter.Unreadable()...)
	if text == nil {
		return nil // UFW is not installed, which the caller learns from Active.
	}
	file, ok := parseRulesFile(*text, filter.family)
	if !ok && !filter.Active() {
		return nil // `ufw reset` leaves such a file, and `ufw enable` completes it.
	}
	if !ok {
		return rule.UFWFile.Refuse(filter.family.rulesFile()+" has lost its `### END RULES ###` line", "Restore the file, or have UFW rewrite it by adding a rule.")
	}
	r.Leased = r.withSignedRules(file)
	p := familyPlanner{Request: r, plan: plan, edit: edit{family: filter.family}, foreign: map[string]bool{}, filed: map[Rule]bool{}}
	file.blocks = p.keep(file.blocks)
	p.reportDefeats(file.blocks)
	file.blocks = p.add(file.blocks)
	if rewritten := file.String(); rewritten != *text {
		p.edit.text = rewritten
	}
	p.syncKernel(filter)
	p.reportUnlisted(file, filter)
	if p.edit.text != "" || len(p.edit.commands) > 0 {
		plan.edits = append(plan.edits, p.edit)
	}
	return nil
}

// withSignedRules adds to the leases each rule in the file that is ours to the letter.
// A ufw command that read the file before we changed it writes our old rules back, after their leases have ended.
func (r Request) withSignedRules(file rulesFile) []Rule {
	leased := slices.Clone(r.Leased)
	for _, b := range file.blocks {
		if signed, ours := b.asRule(r.Stack); ours {
			leased = append(leased, signed)
		}
	}
	return Distinct(leased)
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
			p.reportConflict(b)
			if isLeased {
				p.plan.Leases = append(p.plan.Leases, old) // or the next run would take it for the administrator's own
			}
		}
		p.foreign[traffic] = true
		return false
	})
}

func (p *familyPlanner) reportConflict(b block) {
	p.plan.Findings = append(p.plan.Findings, rule.Conflict.At(rule.Place{File: p.edit.family.rulesFile()},
		fmt.Sprintf("the UFW rule `%s` was changed since switchgate wrote it, and is left as it is; the nft gate still decides", b),
		"Delete it with ufw, or add --force to replace it and keep a copy."))
	p.changed = append(p.changed, b.text)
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
			p.edit.unloads = append(p.edit.unloads, rule)
		}
	}
	for _, rule := range p.Want {
		if rule.family() != filter.family || p.foreign[rule.traffic()] {
			continue
		}
		unloaded := filter.Active() && live[rule.saved()] == 0
		if unloaded {
			p.edit.commands = append(p.edit.commands, "-A "+rule.specification())
			p.edit.loads = append(p.edit.loads, rule)
		}
		if unloaded || !p.filed[rule] {
			p.plan.Add = append(p.plan.Add, rule)
		}
	}
}
