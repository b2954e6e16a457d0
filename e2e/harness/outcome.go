package harness

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"switchgate/internal/output/finding"
	"switchgate/internal/testhost"
)

// Outcome is a run of `switchgate --json`.
type Outcome struct {
	testhost.Result `json:"-"`

	OK       bool         `json:"ok"`
	Changed  bool         `json:"changed"`
	Findings finding.List `json:"findings"`
}

// Has reports whether any finding is of this rule.
func (o Outcome) Has(rule string) bool {
	return slices.ContainsFunc(o.Findings, func(f finding.Finding) bool { return f.Rule == rule })
}

// Command describes `switchgate ARGS --json`, run in the stack's directory if there is one.
// Adjust it and pass it to Exec or Start, and the result to Decode.
func (s *Server) Command(args ...string) testhost.Command {
	s.t.Helper()
	c := testhost.Command{Args: slices.Concat([]string{"switchgate"}, args, []string{"--json"})}
	if s.Exists(StackDir) {
		c.Dir = StackDir
	}
	return c
}

// Switchgate runs a command that may fail.
func (s *Server) Switchgate(args ...string) Outcome {
	s.t.Helper()
	return s.Decode(s.Exec(s.Command(args...)))
}

// MustSwitchgate runs a command that must succeed.
func (s *Server) MustSwitchgate(args ...string) Outcome {
	s.t.Helper()
	outcome := s.Switchgate(args...)
	if !outcome.OK {
		s.t.Fatalf("switchgate %s: %v", strings.Join(args, " "), outcome)
	}
	return outcome
}

// Decode reads a result, into each of details too. It fails the test on what no run may do:
// print anything but one JSON object, contradict its exit status, or show the hop token.
func (s *Server) Decode(result testhost.Result, details ...any) Outcome {
	s.t.Helper()
	outcome := Outcome{Result: result}
	for _, target := range append([]any{&outcome}, details...) {
		if err := json.Unmarshal([]byte(result.Stdout), target); err != nil {
			s.t.Fatalf("switchgate printed no single JSON object: %v\n%v", err, result)
		}
	}
	if outcome.OK != (result.Status == 0) {
		s.t.Errorf("switchgate's ok contradicts its %v", result)
	}
	if s.Token != "" && strings.Contains(fmt.Sprint(result), s.Token) {
		s.t.Errorf("switchgate showed the hop token: %v", result)
	}
	return outcome
}
