// Package report prints findings.
package report

import (
	"fmt"
	"io"

	"switchgate/internal/finding"
)

// Findings prints findings for a person.
func Findings(w io.Writer, findings finding.List) {
	for _, f := range findings {
		fmt.Fprintf(w, "%s: %s [%s]\n  fix: %s\n", f.Severity, f.Message, f.Rule, f.Fix)
	}
}
