package installer

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"

	"github.com/compose-spec/compose-go/v2/loader"

	"switchgate/internal/gate/policy"
	"switchgate/internal/output/finding"
	"switchgate/internal/output/printable"
	"switchgate/internal/output/rule"
	"switchgate/internal/pipeline/compile"
	"switchgate/internal/pipeline/observe"
	"switchgate/internal/pipeline/plan"
	"switchgate/internal/release"
	"switchgate/internal/state"
	"switchgate/internal/system/hostnet"
)

// place fits the deployment's policy in among the host's other stacks, routes and listeners. It returns warnings too.
func (c *change) place(ctx context.Context, deployment *compile.Deployment, inUse policy.Gate) (policy.Policy, finding.List, error) {
	if err := c.checkNamesake(deployment); err != nil {
		return policy.Policy{}, nil, err
	}
	assigned, err := c.assign(deployment, inUse)
	if err != nil {
		return assigned, nil, err
	}
	warnings, err := c.checkFit(ctx, assigned, inUse)
	return assigned, warnings, err
}

// previous is the policy whose subnets and ports the stack has now.
func (c *change) previous() policy.Policy {
	if c.stored.OnTrial() {
		return c.stored.Trial.Policy
	}
	return c.stored.Policy
}

func otherStacks(name string) ([]state.Snapshot, error) {
	stacks, err := state.Host.Snapshots()
	return observe.Host{Stacks: stacks}.Others(name), err
}

// assign fills in what the user left open, keeping what was assigned before.
func (c *change) assign(deployment *compile.Deployment, inUse policy.Gate) (policy.Policy, error) {
	around := policy.Surroundings{
		Previous: c.previous(),
		Taken:    func() ([]netip.Prefix, error) { return takenSubnets(c.store.Stack, inUse) },
	}
	if c.stored.Damage != nil {
		// The containers run on, so they must keep their subnets.
		around.Previous = deployment.Policy.AssignedIn(c.stored.Fallback)
	}
	var err error
	if around.Lost, err = observe.LostSubnets(around.Previous, inUse); err != nil {
		return policy.Policy{}, err
	}
	if len(deployment.Policy.Proxies) > 0 {
		around.Resolvers = hostnet.Resolvers()
	}
	size := map[string]int{}
	for _, service := range deployment.Model.Project.Services {
		for network := range service.Networks {
			size[network] += service.GetScale()
		}
	}
	return deployment.Policy.Assign(around, size)
}

func takenSubnets(stack string, inUse policy.Gate) ([]netip.Prefix, error) {
	others, err := otherStacks(stack)
	if err != nil {
		return nil, err
	}
	routes, err := hostnet.Routes()
	var taken []netip.Prefix
	for _, route := range routes {
		taken = append(taken, route.Prefix)
	}
	for _, gate := range append(state.Gates(others), inUse) {
		for _, bridge := range gate.Bridges {
			taken = append(taken, bridge.Subnet)
		}
	}
	return taken, err
}

// checkFit refuses ports and bridges that belong to something else, and otherwise returns warnings.
func (c *change) checkFit(ctx context.Context, wanted policy.Policy, inUse policy.Gate) (finding.List, error) {
	added := plan.NewParts(wanted, c.previous())
	if added.Empty() {
		return nil, nil
	}
	neighbours, err := c.observer.Neighbours(ctx, added)
	if err != nil {
		return nil, err
	}
	others, err := otherStacks(c.store.Stack)
	if err != nil {
		return nil, err
	}
	findings := plan.Fit(added, c.previous().Gate().Covering(inUse), others, neighbours)
	if findings.Blocks() {
		return nil, finding.Refusal(findings)
	}
	return findings, nil
}

// checkNamesake refuses a second folder that got the name of an installed stack only by having the same name itself.
func (c *change) checkNamesake(deployment *compile.Deployment) error {
	installed, _ := c.store.Get[state.Inputs](c.stored.Settled().CurrentGeneration().Inputs) // With no record, there is no folder to protect.
	dir := deployment.Model.Project.WorkingDir
	first, firstErr := os.Stat(installed.Dir)
	second, secondErr := os.Stat(dir)
	otherFolder := firstErr == nil && secondErr == nil && !os.SameFile(first, second)
	namedByFolder := filepath.Base(dir) == filepath.Base(installed.Dir) && loader.NormalizeProjectName(filepath.Base(dir)) == c.store.Stack
	if c.options.Force || !otherFolder || !namedByFolder {
		return nil
	}
	return rule.StackClash.Refuse(fmt.Sprintf("a stack named %s is installed from %s, and these files would replace it", c.store.Stack, printable.Path(installed.Dir)),
		"Give this one a `name:` of its own. If it is the same stack and has moved, add --force.")
}

// checkBorrowedNetworks reports a port behind another stack's bridge, where UFW has rules for that stack alone.
func (c *change) checkBorrowedNetworks(deployment *compile.Deployment) (findings finding.List) {
	project := deployment.Model.Project
	for _, port := range deployment.Policy.Ports {
		for key := range project.Services[port.Service].Networks {
			network := project.Networks[key]
			if !bool(network.External) || len(port.Allow) == 0 {
				continue
			}
			if owner := c.ownerOfNetwork(network.Name); owner != "" {
				findings = append(findings, rule.NetworkBorrowed.Says(
					fmt.Sprintf("%s is on a network of the stack %s, whose UFW layer drops the peers of %s", port.Service, owner, port),
					fmt.Sprintf("Mark network %s `external: true` in %s too, and run both installers there.", network.Name, owner)))
			}
		}
	}
	return findings
}

func (c *change) ownerOfNetwork(network string) string {
	others, _ := otherStacks(c.store.Stack) // The plan reads them again, and reports the error.
	for _, other := range others {
		running, _ := release.Load(other.Store, other.State.CurrentGeneration().Release) // A damaged release owns nothing that we know of.
		if running != nil && slices.ContainsFunc(running.Networks, func(n release.Network) bool { return n.Name == network }) {
			return other.Name()
		}
	}
	return ""
}
