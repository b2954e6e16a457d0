package compile

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"switchgate/internal/output/finding"
	"switchgate/internal/output/rule"
	"switchgate/internal/pipeline/load/compose"
)

// waiver is an entry under a service's `accept`.
type waiver struct{ service, rule string }

// Settle makes findings fit to show: waivers applied, secrets scrubbed, repeats dropped, in the order of the files.
func (d *Deployment) Settle(findings finding.List) finding.List {
	var settled finding.List
	seen, anyWaiver := map[finding.Finding]bool{}, map[string]string{}
	for service := range d.Model.Services() {
		for name := range d.Model.Extensions[service].Accept {
			anyWaiver[name] = service
		}
	}
	for _, f := range findings {
		// A finding about the stack as a whole can be waived under any service.
		service := cmp.Or(f.Service, anyWaiver[f.Rule])
		if reason := d.Model.Extensions[service].Accept[f.Rule]; reason != "" && d.mayWaive(service, rule.Named(f.Rule)) {
			d.waived[waiver{service, f.Rule}] = true
			f = rule.Accept(f, reason)
		}
		f = d.scrub(f)
		if !seen[f] {
			settled, seen[f] = append(settled, f), true
		}
	}
	Sort(settled)
	return settled
}

// Sort orders findings by file and line.
func Sort(findings finding.List) {
	slices.SortStableFunc(findings, func(a, b finding.Finding) int {
		return cmp.Or(strings.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), strings.Compare(a.Rule, b.Rule), strings.Compare(a.Message, b.Message))
	})
}

// mayWaive refuses an agent every waiver that would loosen its containment.
func (d *Deployment) mayWaive(service string, r *rule.Rule) bool {
	if r == nil || !r.Waivable {
		return false
	}
	return d.Role(service) != compose.RoleAgent || r == rule.FloatingImage || r.Group == rule.Secrets
}

// OrAccept completes a fix with the waiver, where there can be one.
func (d *Deployment) OrAccept(fix, service string, r *rule.Rule) string {
	if !d.mayWaive(service, r) {
		return fix + "."
	}
	return fix + ", or give the service `x-switchgate: {accept: {" + r.Name + ": REASON}}`."
}

// CheckWaivers runs after every other finding is settled.
func (c *Check) CheckWaivers() {
	for service := range c.Model.Services() {
		for _, name := range slices.Sorted(maps.Keys(c.Model.Extensions[service].Accept)) {
			place := c.Model.Place(service, compose.ExtensionKey, "accept", name)
			switch r := rule.Named(name); {
			case r == nil || !r.Group.JudgesFiles():
				c.Add(rule.WaiverUnused, place, service+" accepts "+rule.Name(name)+", which is not a rule that can be waived",
					"Use the name that a finding shows in brackets, or remove the waiver.")
			case !r.Waivable:
				c.Add(rule.WaiverDenied, place, name+" cannot be waived", "Remove the waiver, and fix the finding.")
			case !c.mayWaive(service, r):
				c.Add(rule.WaiverDenied, place, name+" cannot be waived for agent "+service, "Remove the waiver, and fix the finding.")
			case !c.waived[waiver{service, name}]:
				c.Add(rule.WaiverUnused, place, service+" accepts "+name+", but has no such finding", "Remove the waiver.")
			}
		}
	}
}
