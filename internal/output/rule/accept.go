package rule

import (
	"strings"

	"switchgate/internal/output/finding"
)

const acceptedFix = "None. It is accepted in x-switchgate: "

// Accept turns a finding into a warning that shows why it is waived.
func Accept(f finding.Finding, reason string) finding.Finding {
	f.Severity, f.Message, f.Fix = finding.Warning, f.Message+" (accepted: "+reason+")", acceptedFix+reason
	return f
}

// Accepted returns the reason for which a finding is waived.
func Accepted(f finding.Finding) (reason string, ok bool) {
	return strings.CutPrefix(f.Fix, acceptedFix)
}
