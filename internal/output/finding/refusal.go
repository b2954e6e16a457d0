package finding

import (
	"errors"
	"fmt"
	"strings"
)

// Refusal is findings in the form of an error: the command understood the request and declined it.
type Refusal List

// The rules of errors that are not refusals.
const (
	NoVerdictRule = "no-verdict"
	FailedRule    = "failed"
)

func (r Refusal) Error() string {
	lines := make([]string, len(r))
	for i, f := range r {
		lines[i] = fmt.Sprintf("%s (%s)", f.Message, f.Fix)
	}
	return strings.Join(lines, "; ")
}

// NoVerdict is the failure of something that a command depends on, such as D-Bus or Docker.
type NoVerdict struct {
	Dependency string
	Fix        string
	Cause      error
}

func (e *NoVerdict) Error() string { return fmt.Sprintf("%s failed: %v", e.Dependency, e.Cause) }
func (e *NoVerdict) Unwrap() error { return e.Cause }

// Of turns an error, joined or not, into findings.
func Of(err error) List {
	if err == nil {
		return nil
	}
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		var all List
		for _, part := range joined.Unwrap() {
			all = append(all, Of(part)...)
		}
		return all
	}
	if refusal, ok := errors.AsType[Refusal](err); ok {
		return List(refusal)
	}
	if missing, ok := errors.AsType[*NoVerdict](err); ok {
		return List{{Rule: NoVerdictRule, Severity: Error, Message: missing.Error(), Fix: missing.Fix}}
	}
	return List{{Rule: FailedRule, Severity: Error, Message: err.Error(), Fix: "Remove the cause and run the command again."}}
}
