package report

import (
	"encoding/json"
	"io"
	"net/url"
	"path/filepath"

	"switchgate/internal/output/finding"
	"switchgate/internal/output/rule"
)

// The parts of SARIF 2.1.0 that we write.
type (
	sarifLog struct {
		Schema  string     `json:"$schema"`
		Version string     `json:"version"`
		Runs    []sarifRun `json:"runs"`
	}
	sarifRun struct {
		Tool struct {
			Driver struct {
				Name  string      `json:"name"`
				Rules []sarifRule `json:"rules"`
			} `json:"driver"`
		} `json:"tool"`
		Results []sarifResult `json:"results"`
	}
	sarifRule struct {
		ID          string    `json:"id"`
		Description sarifText `json:"shortDescription"`
	}
	sarifText struct {
		Text string `json:"text"`
	}
	sarifResult struct {
		RuleID       string             `json:"ruleId"`
		RuleIndex    int                `json:"ruleIndex"`
		Level        finding.Severity   `json:"level"`
		Message      sarifText          `json:"message"`
		Locations    []sarifLocation    `json:"locations,omitempty"`
		Suppressions []sarifSuppression `json:"suppressions,omitempty"`
	}
	sarifLocation struct {
		Physical struct {
			Artifact struct {
				URI string `json:"uri"`
			} `json:"artifactLocation"`
			Region struct {
				StartLine int `json:"startLine"`
			} `json:"region,omitzero"`
		} `json:"physicalLocation"`
	}
	sarifSuppression struct {
		Kind          string `json:"kind"`
		Justification string `json:"justification"`
	}
)

// SARIF prints findings as a SARIF 2.1.0 log. Paths below the current directory are relative, as code hosts need them.
func SARIF(w io.Writer, findings finding.List) {
	run := sarifRun{Results: []sarifResult{}}
	driver := &run.Tool.Driver
	driver.Name, driver.Rules = "switchgate", []sarifRule{}
	indexes, dir := map[string]int{}, workingDir()
	for _, f := range findings {
		if _, listed := indexes[f.Rule]; !listed {
			indexes[f.Rule] = len(driver.Rules)
			driver.Rules = append(driver.Rules, sarifRule{f.Rule, sarifText{rule.Named(f.Rule).Summary}})
		}
		result := sarifResult{RuleID: f.Rule, RuleIndex: indexes[f.Rule], Level: f.Severity, Message: sarifText{f.Message}}
		if reason := f.Waiver; reason != "" {
			result.Suppressions = []sarifSuppression{{"inSource", reason}}
		} else {
			result.Message.Text += ". Fix: " + f.Fix
		}
		if f.File != "" {
			var location sarifLocation
			uri := url.URL{Path: relative(dir, f.File)}
			if filepath.IsAbs(uri.Path) {
				uri.Scheme = "file"
			}
			location.Physical.Artifact.URI, location.Physical.Region.StartLine = uri.String(), f.Line
			result.Locations = []sarifLocation{location}
		}
		run.Results = append(run.Results, result)
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	_ = encoder.Encode(sarifLog{"https://json.schemastore.org/sarif-2.1.0.json", "2.1.0", []sarifRun{run}}) // a closed pipe leaves nobody to tell
}
