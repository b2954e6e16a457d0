package rule

import "switchgate/internal/output/finding"

// Accept turns a finding into a warning that shows why it is waived.
func Accept(f finding.Finding, reason string) finding.Finding {
	f.Severity = finding.Warning
	f.Message += " (accepted: " + reason + ")"
	f.Fix = "None. It is accepted in x-switchgate: " + reason
	f.Waiver = reason
	return f
}
