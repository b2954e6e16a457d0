// Package finding holds the one shape in which switchgate reports a problem.
package finding

import "slices"

// Severity says whether a finding blocks.
type Severity string

// The two severities.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
)

// Finding is one problem and its remedy. No field may hold a value that has not passed validation.
type Finding struct {
	Rule     string   `json:"rule"`
	Severity Severity `json:"severity"`
	Message  string   `json:"message"`
	Fix      string   `json:"fix"`
	Key      string   `json:"key,omitempty"`
	Service  string   `json:"service,omitempty"`
	File     string   `json:"file,omitempty"`
	Line     int      `json:"line,omitempty"`
}

// List is the findings of one run.
type List []Finding

// Blocks reports whether any finding is an error.
func (l List) Blocks() bool {
	return slices.ContainsFunc(l, func(f Finding) bool { return f.Severity == Error })
}
