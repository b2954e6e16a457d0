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

	// Waiver is the reason for which the stack's files accept the finding, if they do.
	Waiver string `json:"-"`
}

// List is the findings of one run.
type List []Finding

// Blocks reports whether any finding is an error.
func (l List) Blocks() bool {
	return slices.ContainsFunc(l, func(f Finding) bool { return f.Severity == Error })
}

// With returns the list with those of the findings that it does not have yet.
func (l List) With(findings ...Finding) List {
	for _, f := range findings {
		if !slices.Contains(l, f) {
			l = append(l, f)
		}
	}
	return l
}
