package ufw

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"switchgate/internal/system/run"
)

// family is what UFW and iptables put in their names for an address family.
type family string

const (
	ipv4 family = ""
	ipv6 family = "6"
)

func (f family) chain(name string) string { return "ufw" + string(f) + "-" + name }
func (f family) rulesFile() string        { return "/etc/ufw/user" + string(f) + ".rules" }

func (f family) userChains() []string {
	return []string{f.chain("user-input"), f.chain("user-forward")}
}

// Filter is the kernel's iptables filter table for one family.
type Filter struct {
	family family
	// rules holds each chain's rules as iptables-save prints them, without the "-A ".
	rules map[string][]string
	// denying lists the built-in chains whose policy is to drop.
	denying []string
	// unreadable names a chain that we need and iptables cannot list. The rest is then empty.
	unreadable string
	// dockerTable means that Docker keeps its rules in a table of its own.
	dockerTable bool
}

// ReadFilter reads the IPv4 filter table. Without iptables it is empty.
func ReadFilter(ctx context.Context) (Filter, error) {
	filter, err := ipv4.read(ctx)
	if err == nil && !filter.jumpsToDocker() {
		chains, _ := ipv4.chainsOf(dockerTable) // iptables has just read the same kernel.
		filter.dockerTable = len(chains) > 0
	}
	return filter, err
}

// ParseFilter takes the IPv4 filter table as iptables-save prints it.
func ParseFilter(saved string) Filter { return ipv4.parse(saved) }

func (f family) read(ctx context.Context) (Filter, error) {
	saved, err := run.Output(ctx, "", "ip"+string(f)+"tables-save", "-t", "filter")
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return f.parse(""), nil
	case err != nil && !refused(ctx, err):
		return Filter{}, err
	case err != nil || !strings.Contains(saved, "*filter\n"):
		return f.readByChain(ctx)
	}
	return f.parse(saved), nil
}

func (f family) parse(saved string) Filter {
	filter := Filter{family: f, rules: map[string][]string{}}
	filter.add(saved)
	return filter
}

// add takes what iptables-save or `iptables -S` prints.
func (f *Filter) add(listing string) {
	for line := range strings.Lines(listing) {
		for _, chain := range []string{"INPUT", "FORWARD"} {
			if strings.HasPrefix(line, ":"+chain+" DROP ") || line == "-P "+chain+" DROP\n" {
				f.denying = append(f.denying, chain)
			}
		}
		if declared, ok := strings.CutPrefix(line, ":"); ok {
			chain, _, _ := strings.Cut(declared, " ")
			f.rules[chain] = []string{}
		} else if rule, ok := strings.CutPrefix(strings.TrimSpace(line), "-A "); ok {
			chain, _, _ := strings.Cut(rule, " ")
			f.rules[chain] = append(f.rules[chain], rule)
		}
	}
}

// Active reports whether UFW's user rules are in force. It asks the kernel: after a flush UFW's files still say yes.
func (f Filter) Active() bool {
	return f.jumps("INPUT", f.family.chain("before-input")) &&
		f.jumps(f.family.chain("before-input"), f.family.chain("user-input")) &&
		f.jumps(f.family.chain("before-forward"), f.family.chain("user-forward"))
}

// GuardsHostPorts reports whether UFW refuses the host's own ports to whoever no rule admits.
func (f Filter) GuardsHostPorts() bool { return f.Active() && slices.Contains(f.denying, "INPUT") }

func (f Filter) jumps(from, to string) bool { return slices.Contains(f.rules[from], from+" -j "+to) }

// restore applies iptables commands in one transaction, and leaves every other rule alone.
func (f family) restore(ctx context.Context, commands []string) error {
	if len(commands) == 0 {
		return nil
	}
	_, err := run.Output(ctx, "*filter\n"+strings.Join(commands, "\n")+"\nCOMMIT\n", "ip"+string(f)+"tables-restore", "--noflush")
	return err
}
