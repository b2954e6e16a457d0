package ufw

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
)

// Host is UFW's rules on disk and in the kernel, as they were read at one time.
type Host struct {
	Filter Filter
	// Filter6 is nil unless some rule of ours is for IPv6, since reading it takes a process.
	Filter6 *Filter
	// File and File6 are the texts of the user rule files. They are nil if UFW is not installed.
	File, File6 *string
}

// Observe reads what a plan about the rules needs. It takes the IPv4 table, so that callers can read that ahead.
func Observe(ctx context.Context, filter Filter, rules []Rule) (Host, error) {
	file, err := ipv4.readFile()
	file6, err6 := ipv6.readFile()
	host := Host{Filter: filter, File: file, File6: file6}
	if err := errors.Join(err, err6); err != nil {
		return host, err
	}
	if !HasIPv6(rules) && (file6 == nil || !strings.Contains(*file6, commentField(""))) {
		return host, nil
	}
	filter6, err := ipv6.read(ctx)
	host.Filter6 = &filter6
	return host, err
}

func (f family) readFile() (*string, error) {
	text, err := os.ReadFile(f.rulesFile())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return new(string(text)), err
}

// After returns the host as the plan leaves it.
func (h Host) After(plan Plan) Host {
	for _, e := range plan.edits {
		if e.family == ipv4 {
			h.Filter, h.File = e.predict(h.Filter, h.File)
		} else {
			filter6, file6 := e.predict(*h.Filter6, h.File6)
			h.Filter6, h.File6 = &filter6, file6
		}
	}
	return h
}

func (e edit) predict(filter Filter, text *string) (Filter, *string) {
	filter.rules = maps.Clone(filter.rules)
	for _, rule := range e.unloads {
		filter.remove(rule.chain(), rule.saved())
	}
	for _, rule := range e.loads {
		filter.rules[rule.chain()] = append(slices.Clip(filter.rules[rule.chain()]), rule.saved())
	}
	if e.text != "" {
		text = &e.text
	}
	return filter, text
}

// AfterForwarding returns the host as SyncForwarding leaves it.
func (h Host) AfterForwarding(bridges []Bridge) Host {
	commands := h.Filter.forwardingCommands(bridges)
	h.Filter.rules = maps.Clone(h.Filter.rules)
	for _, command := range commands {
		verb, rule, _ := strings.Cut(command, " ")
		chain, _, _ := strings.Cut(rule, " ")
		switch verb {
		case "-D":
			h.Filter.remove(chain, rule)
		case "-X":
			delete(h.Filter.rules, chain)
		case "-I":
			h.Filter.rules[chain] = append([]string{forwardJump}, h.Filter.rules[chain]...)
		default:
			h.Filter.add(command)
		}
	}
	return h
}

func (f Filter) remove(chain, rule string) {
	f.rules[chain] = slices.DeleteFunc(slices.Clone(f.rules[chain]), func(live string) bool { return live == rule })
}

// Revision changes whenever UFW's user rules are written, so it tells whether an earlier read is out of date.
func Revision() string {
	var revision string
	for _, f := range []family{ipv4, ipv6} {
		if info, err := os.Stat(f.rulesFile()); err == nil {
			revision += fmt.Sprintln(info.ModTime().UnixNano(), info.Size())
		}
	}
	return revision
}
