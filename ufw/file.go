package ufw

import (
	"slices"
	"strings"
)

const (
	tupleMarker = "### tuple ### "
	endMarker   = "\n### END RULES ###"
)

// rulesFile is one of UFW's user rule files. Its head, blocks and tail add up to the exact text.
type rulesFile struct {
	head, tail string
	blocks     []block
}

// block is one rule: a blank line, its tuple, and the iptables lines that UFW made of it.
type block struct {
	text    string
	action  string   // allow, deny, reject or limit
	traffic []string // chain, protocol, port, destination, source port, source, direction
	comment string
}

func parseRulesFile(text string, f family) (file rulesFile, ok bool) {
	end := strings.Index(text, endMarker)
	if end < 0 {
		return file, false
	}
	parts := strings.Split(text[:end], "\n"+tupleMarker)
	file.head, file.tail = parts[0], text[end:]
	for _, part := range parts[1:] {
		file.blocks = append(file.blocks, parseBlock(part, f))
	}
	return file, true
}

func parseBlock(text string, f family) block {
	parsed := block{text: "\n" + tupleMarker + text}
	tuple, _, _ := strings.Cut(text, "\n")
	fields := strings.Fields(tuple)
	if n := len(fields); n > 0 && strings.HasPrefix(fields[n-1], "comment=") {
		parsed.comment, fields = fields[n-1], fields[:n-1]
	}
	if len(fields) < 7 {
		return parsed
	}
	action, routed := strings.CutPrefix(fields[0], "route:")
	parsed.action, _, _ = strings.Cut(action, "_") // allow_log is allow
	direction, chain := fields[len(fields)-1], "user-input"
	if routed {
		chain = "user-forward"
	} else if strings.HasPrefix(direction, "out") {
		chain = "user-output"
	}
	parsed.traffic = slices.Concat([]string{f.chain(chain)}, fields[1:6], []string{direction})
	return parsed
}

func (file rulesFile) String() string {
	var text strings.Builder
	text.WriteString(file.head)
	for _, b := range file.blocks {
		text.WriteString(b.text)
	}
	return text.String() + file.tail
}

// String is the block's tuple, which identifies it in the file.
func (b block) String() string {
	return join(append([]string{b.action}, b.traffic[min(1, len(b.traffic)):]...)...)
}

// specifications lists the block's iptables rules.
func (b block) specifications() []string {
	var rules []string
	for line := range strings.Lines(b.text) {
		if rule, ok := strings.CutPrefix(strings.TrimSpace(line), "-A "); ok {
			rules = append(rules, rule)
		}
	}
	return rules
}
