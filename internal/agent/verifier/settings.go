// Package verifier serves Switchyard's POST /verify: it runs one approved command at a time on a
// managed worktree, and binds the result to the worktree's manifest.
package verifier

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"switchgate/internal/agent/snapshot"
	"switchgate/internal/agent/workspace"
	"switchgate/internal/command"
	"switchgate/internal/output/finding"
	"switchgate/internal/output/rule"
)

const (
	timeoutKey     = "OPEN_PILOT_COMMAND_TIMEOUT"
	longestTimeout = 10 * time.Minute
)

// Settings is the verifier's policy and caps.
type Settings struct {
	Layout      workspace.Layout
	Policy      command.Policy
	Snapshot    snapshot.Limits
	OutputBytes int64
	Timeout     time.Duration
}

// IsLimit reports whether a key is among those that set the verifier's caps.
func IsLimit(key string) bool {
	return key == timeoutKey || strings.HasPrefix(key, "SWITCHYARD_VERIFIER_")
}

// ParseSettings reads the settings through lookup, which works like os.LookupEnv.
// finding.Of lists the error's problems, each with its Key and without its value.
func ParseSettings(lookup func(key string) (string, bool)) (Settings, error) {
	policy, err := command.ParsePolicy(lookup)
	refusals := []error{err}
	refuse := func(key, wanted string) {
		refusals = append(refusals, finding.Refusal{
			rule.VerifierLimit.At(rule.Place{Key: key}, key+" is not "+wanted, "Correct it, or unset it for the default."),
		})
	}
	get := func(key string) string {
		text, _ := lookup(key)
		return strings.TrimSpace(text)
	}
	count := func(key string, fallback, highest int64) int64 {
		if get(key) == "" {
			return fallback
		}
		number, err := strconv.ParseInt(get(key), 10, 64)
		if err != nil || number < 1 || number > highest {
			refuse(key, fmt.Sprintf("a whole number from 1 to %d", highest))
		}
		return number
	}
	count("SWITCHYARD_VERIFIER_CONCURRENCY", 1, 1)
	settings := Settings{
		Layout: workspace.LayoutFrom(lookup),
		Policy: policy,
		Snapshot: snapshot.Limits{
			Files: count("SWITCHYARD_VERIFIER_SNAPSHOT_MAX_FILES", snapshot.DefaultLimits.Files, snapshot.HighestLimits.Files),
			Bytes: count("SWITCHYARD_VERIFIER_SNAPSHOT_MAX_BYTES", snapshot.DefaultLimits.Bytes, snapshot.HighestLimits.Bytes),
		},
		OutputBytes: count("SWITCHYARD_VERIFIER_OUTPUT_BYTES", 1<<20, 16<<20),
		Timeout:     2 * time.Minute,
	}
	if text := get(timeoutKey); text != "" {
		settings.Timeout, err = parseTimeout(text)
		if err != nil || settings.Timeout == 0 || settings.Timeout > longestTimeout {
			refuse(timeoutKey, "a time such as 120s, of at most 10m")
		}
	}
	return settings, errors.Join(refusals...)
}

// parseTimeout reads "90s" or a number of seconds. A million or more can only be nanoseconds,
// which is how a Go client writes a time.Duration.
func parseTimeout(text string) (time.Duration, error) {
	if number, err := strconv.ParseFloat(text, 64); err == nil && number >= 1e6 {
		text += "ns"
	} else if err == nil {
		text += "s"
	}
	timeout, err := time.ParseDuration(text)
	if err != nil || timeout < 0 {
		return 0, errors.New(`timeout must be a number of seconds or a time such as "90s"`)
	}
	return timeout, nil
}
