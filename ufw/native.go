package ufw

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"github.com/google/nftables"

	"switchgate/internal/output/finding"
	"switchgate/internal/output/rule"
	"switchgate/internal/system/run"
)

// refused reports whether iptables ran and gave up.
func refused(ctx context.Context, err error) bool {
	_, exited := errors.AsType[*exec.ExitError](err)
	return exited && ctx.Err() == nil
}

// readByChain lists only the chains that we go by. iptables cannot list a table that holds a rule written with nftables,
// as Tailscale's nftables mode writes them, but it can list the table's other chains.
func (f family) readByChain(ctx context.Context) (Filter, error) {
	filter := Filter{family: f, rules: map[string][]string{}}
	// iptables 1.8.7 and 1.8.9 call a missing chain incompatible too, so the kernel says which exist.
	existing, err := f.chainsOf("filter")
	if err != nil {
		return filter, err
	}
	fixed := append(f.userChains(), "INPUT", "FORWARD", f.chain("before-input"), f.chain("before-forward"), bridgesChain, judgeChain)
	for queue := append(slices.Clone(fixed), dockerUserChain); len(queue) > 0; queue = queue[1:] {
		chain := queue[0]
		if filter.rules[chain] != nil || !slices.Contains(existing, chain) {
			continue
		}
		listing, err := run.Output(ctx, "", "ip"+string(f)+"tables", "-S", chain)
		if refused(ctx, err) || err == nil && !strings.Contains(listing, "-N "+chain) && !strings.Contains(listing, "-P "+chain) {
			return Filter{family: f, unreadable: chain}, nil
		} else if err != nil {
			return filter, err
		}
		filter.rules[chain] = []string{}
		filter.add(listing)
		if !slices.Contains(fixed, chain) {
			for _, rule := range filter.rules[chain] {
				queue = append(queue, targetOf(rule)) // verdicts follows DOCKER-USER to its ends
			}
		}
	}
	return filter, nil
}

// chainsOf asks the kernel for the names of a table's chains.
func (f family) chainsOf(table string) (names []string, err error) {
	tableFamily := nftables.TableFamilyIPv4
	if f == ipv6 {
		tableFamily = nftables.TableFamilyIPv6
	}
	chains, err := new(nftables.Conn).ListChainsOfTableFamily(tableFamily)
	if err != nil {
		return nil, fmt.Errorf("list nft chains: %w", err)
	}
	for _, chain := range chains {
		if chain.Table.Name == table {
			names = append(names, chain.Name)
		}
	}
	return names, nil
}

// Unreadable has a finding if the state of UFW in the kernel is unknown. Reading does not fail for that, as it must not hold up a revocation.
func (f Filter) Unreadable() finding.List {
	if f.unreadable == "" {
		return nil
	}
	return finding.List{rule.IptablesUnreadable.Says(
		fmt.Sprintf("the chain %s holds a rule that ip%stables cannot read, so UFW's rules in the kernel can be neither checked nor changed", f.unreadable, f.family),
		fmt.Sprintf("Find it with `sudo nft -a list chain ip%s filter %s`, move it to a table of its own, and run `sudo ufw reload`.", f.family, f.unreadable))}
}
