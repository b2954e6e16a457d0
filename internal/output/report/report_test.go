package report

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"switchgate/internal/output/finding"
	"switchgate/internal/output/rule"
)

var sample = finding.List{
	rule.FloatingImage.At(rule.Place{File: "/s/a b.yaml", Line: 2}, "floats", "Pin it."),
	rule.HopToken.At(rule.Place{File: "/s/.env"}, "short", "Add:\nthis"),
	rule.Privileged.At(rule.Place{File: "/s/a b.yaml", Line: 9}, "privileged", "Drop it."),
	rule.Accept(rule.Privileged.At(rule.Place{}, "also", "Drop it."), "why"),
}

func TestTextGroupsByFileWithErrorsFirst(t *testing.T) {
	var out strings.Builder
	Findings(&out, sample)
	Verdict(&out, sample)
	if diff := cmp.Diff(`/s/a b.yaml:9: error: privileged [privileged]
  fix: Drop it.
/s/a b.yaml:2: warning: floats [floating-image]
  fix: Pin it.

/s/.env: error: short [hop-token]
  fix: Add:
    this

warning: also (accepted: why) [privileged]
Failed: 2 errors, 1 warning, 1 accepted.
`, out.String()); diff != "" {
		t.Error(diff)
	}
}

func TestSARIF(t *testing.T) {
	var out strings.Builder
	SARIF(&out, sample)
	var log sarifLog
	if err := json.Unmarshal([]byte(out.String()), &log); err != nil || log.Version != "2.1.0" {
		t.Fatal(err, out.String())
	}
	run := log.Runs[0]
	for i, result := range run.Results {
		if result.RuleID != sample[i].Rule || run.Tool.Driver.Rules[result.RuleIndex].ID != result.RuleID || result.Level != sample[i].Severity {
			t.Errorf("%+v", result)
		}
	}
	// The schema wants a URI, and has no line 0.
	if run.Results[0].Locations[0].Physical.Artifact.URI != "file:///s/a%20b.yaml" || strings.Count(out.String(), "startLine") != 2 ||
		run.Results[3].Suppressions[0].Justification != "why" {
		t.Error(out.String())
	}
}
