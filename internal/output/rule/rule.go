// Package rule is the catalogue of every rule that a finding can name, and words findings safely.
package rule

import (
	"slices"

	"switchgate/internal/output/finding"
)

// Rule is one thing that switchgate enforces. Its name is stable, since waivers and scripts use it.
type Rule struct {
	Name     string
	Group    Group
	Severity finding.Severity
	Waivable bool
	// PastTheGate marks exposure that no allow list can close.
	PastTheGate bool
	Summary     string
}

// Group is a subject that rules are listed under.
type Group string

// The groups, in the order of the manual.
const (
	Input       Group = "Input files"
	Network     Group = "Network and access"
	Container   Group = "Containers"
	Agent       Group = "Agents"
	Secrets     Group = "Secrets"
	Switchyard  Group = "Switchyard"
	General     Group = "General"
	Host        Group = "The host"
	Running     Group = "Running a command"
	InContainer Group = "Inside an agent's container"
)

// Groups lists every Group.
var Groups = []Group{Input, Network, Container, Agent, Secrets, Switchyard, General, Host, Running, InContainer}

// JudgesFiles reports whether the configuration check applies the group's rules. The others need a host to look at.
func (g Group) JudgesFiles() bool { return g != Host && g != Running && g != InContainer }

var catalogue []*Rule

func (g Group) define(name string, severity finding.Severity, summary string) *Rule {
	r := &Rule{Name: name, Group: g, Severity: severity, Summary: summary}
	catalogue = append(catalogue, r)
	return r
}

func (g Group) refuses(name, summary string) *Rule { return g.define(name, finding.Error, summary) }
func (g Group) warns(name, summary string) *Rule   { return g.define(name, finding.Warning, summary) }

func (r *Rule) waivable() *Rule {
	r.Waivable = true
	return r
}

func (r *Rule) pastTheGate() *Rule {
	r.PastTheGate = true
	return r
}

// All returns every rule.
func All() []*Rule { return catalogue }

// Named returns the rule of that name, or nil.
func Named(name string) *Rule {
	if i := slices.IndexFunc(catalogue, func(r *Rule) bool { return r.Name == name }); i >= 0 {
		return catalogue[i]
	}
	return nil
}

// Place is what a finding points at. Any part may be empty.
type Place struct {
	Key     string
	Service string
	File    string
	Line    int
}

// WithKey returns the place, naming key too.
func (p Place) WithKey(key string) Place {
	p.Key = Name(key)
	return p
}

// At returns a finding of this rule.
func (r *Rule) At(place Place, message, fix string) finding.Finding {
	return finding.Finding{
		Rule: r.Name, Severity: r.Severity, Message: message, Fix: fix,
		Key: place.Key, Service: place.Service, File: place.File, Line: place.Line,
	}
}

// Says returns a finding of this rule that points at no place.
func (r *Rule) Says(message, fix string) finding.Finding { return r.At(Place{}, message, fix) }

// Refuse returns a finding of this rule as an error.
func (r *Rule) Refuse(message, fix string) error { return finding.Refusal{r.Says(message, fix)} }

// Log collects findings.
type Log struct{ Findings finding.List }

// Add records a finding of r.
func (l *Log) Add(r *Rule, place Place, message, fix string) {
	l.Findings = append(l.Findings, r.At(place, message, fix))
}

// Include records findings that are already made.
func (l *Log) Include(findings ...finding.Finding) { l.Findings = append(l.Findings, findings...) }
