package compose

import (
	"bytes"
	"strconv"
	"strings"

	"switchgate/internal/gate/policy"
	"switchgate/internal/output/rule"
)

// A stack's limits. Those after the first three bound the parts of compose-go whose cost outgrows the input.
const (
	MaxBytes    = 16 << 20
	MaxServices = 1000
	MaxSources  = 10_000

	maxValues    = 250_000
	maxKeys      = 5000
	maxDepth     = 100
	maxAliases   = 5000 // of one anchor
	maxDocuments = 100  // in one file
	maxFiles     = 2000
	maxPorts     = 1 << 17
)

// overLimit stops the load. Only the first limit that is passed is reported.
func (l *loader) overLimit(place rule.Place, what string) {
	if !l.overrun {
		l.Add(rule.InputLimit, place, "the stack has more than the limit of "+what, "Make the stack smaller, or split it in two.")
	}
	l.overrun, l.broken = true, true
}

// spend counts input towards the limits, and reports whether it is still within them.
func (l *loader) spend(place rule.Place, size, values int) bool {
	l.values += values
	if !l.budget.Spend(size) {
		l.overLimit(place, "16 MiB of Compose files, with aliases, variables and env_file expanded")
	} else if l.values > maxValues {
		l.overLimit(place, "250,000 YAML keys and values, with aliases expanded")
	}
	return !l.overrun
}

// tooDense spots a file with too many values before the YAML parser spends 500 bytes on each.
// Each of these marks starts one value or two.
func tooDense(data []byte) bool {
	marks := 0
	for line := range bytes.Lines(data) {
		line = bytes.TrimLeft(line, " ")
		if !bytes.HasPrefix(line, []byte("#")) {
			for _, mark := range []string{",", "[", "{", "- ", "-\n", "? ", ": ", ":\n"} {
				marks += bytes.Count(line, []byte(mark))
			}
		}
	}
	return marks > maxValues
}

// countPorts counts before compose-go turns each port of a range into an entry of its own.
func (l *loader) countPorts(service *node) {
	for _, item := range service.get("ports").list() {
		spec, _, _ := strings.Cut(item.string(), "/")
		ports, _ := ParsePortRange(spec[strings.LastIndexByte(spec, ':')+1:])
		l.ports += int(ports.Last-ports.First) + 1
		if l.ports > maxPorts {
			l.overLimit(item.place(), "131,072 published ports")
		}
	}
}

// ParsePortRange parses a decimal port or FIRST-LAST, each from 1 to 65535.
func ParsePortRange(text string) (policy.PortRange, bool) {
	from, to, isRange := strings.Cut(text, "-")
	if !isRange {
		to = from
	}
	first, firstErr := strconv.ParseUint(from, 10, 16)
	last, lastErr := strconv.ParseUint(to, 10, 16)
	if firstErr != nil || lastErr != nil || first == 0 || last < first {
		return policy.PortRange{}, false
	}
	return policy.PortRange{First: uint16(first), Last: uint16(last)}, true
}
