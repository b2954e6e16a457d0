// Package status says who can reach what, and through which layer, as the kernel has it.
package status

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"switchgate/internal/gate/policy"
	"switchgate/internal/output/finding"
	"switchgate/internal/output/rule"
	"switchgate/internal/pipeline/observe"
	"switchgate/internal/pipeline/plan"
	"switchgate/internal/release"
	"switchgate/internal/state"
	"switchgate/internal/system/docker"
	"switchgate/nft"
	"switchgate/ufw"
)

// Report is the state of the host's gates.
type Report struct {
	Stacks    []Stack      `json:"stacks"`
	Unguarded []Unguarded  `json:"unguarded"`
	Findings  finding.List `json:"-"`
}

// Stack is one installed stack.
type Stack struct {
	Name       string    `json:"name"`
	Generation int       `json:"generation"`
	Release    bool      `json:"release"`
	ConfirmBy  time.Time `json:"confirm_by,omitzero"`
	GateActive bool      `json:"gate_active"`
	FlushProof bool      `json:"flush_proof"`
	UFWActive  bool      `json:"ufw_active"`
	Drifts     int       `json:"drifts"`
	Ports      []Port    `json:"ports"`
	Bridges    []Bridge  `json:"bridges"`
}

// Port is a published port, or a host port that a service may reach.
type Port struct {
	Name     string   `json:"name"`
	Listener string   `json:"listener"`
	Sources  []string `json:"sources"`
	// Layers are those that refuse a stranger right now. With none, anyone can connect.
	Layers []string `json:"layers"`
	Remark string   `json:"remark,omitempty"`
	nft.Counter
}

// Bridge is a network, and the packets that tried to cross its edge.
type Bridge struct {
	Name      string `json:"name"`
	Subnet    string `json:"subnet"`
	Contained bool   `json:"contained"`
	Dropped   uint64 `json:"dropped"`
}

// Unguarded is a published port that no gate covers.
type Unguarded struct {
	Container string `json:"container"`
	Listener  string `json:"listener"`
}

// Read reports on one stack, or with no name on all.
func Read(ctx context.Context, name string) (Report, error) {
	report := Report{Stacks: []Stack{}, Unguarded: []Unguarded{}}
	observer, err := observe.New()
	if err != nil {
		return report, err
	}
	defer observer.Close()
	observer.ComparePrograms()
	observer.ReadAhead(ctx)
	published := observer.Published(ctx, observe.GatePatience).Value // A Docker that fails is reported with the stacks.
	host, err := observer.Host(ctx, nil)
	if err != nil {
		return report, err
	}
	report.addUnguarded(published, state.Gates(host.Stacks))
	if len(host.Stacks) == 0 && len(host.Hold.Lost) > 0 {
		return report, finding.Refusal(plan.Outage(host, name))
	}
	if name != "" || len(host.Stacks) == 0 {
		if _, err := state.Host.Choose(name); err != nil {
			return report, err
		}
	}
	for _, stack := range host.Stacks {
		if name != "" && stack.Name() != name {
			continue
		}
		observation, observeErr := Observe(ctx, observer, host, stack.Name())
		err = cmp.Or(err, observeErr)
		report.Stacks = append(report.Stacks, describe(observation))
		report.Findings = report.Findings.With(observation.Findings...)
	}
	return report, err
}

func (r *Report) addUnguarded(published []docker.Published, gates []policy.Gate) {
	for _, port := range published {
		if port.Address.IsLoopback() || guarded(port.Binding, gates) {
			continue
		}
		r.Unguarded = append(r.Unguarded, Unguarded{port.Container, port.Listener()})
		f := rule.PortUnguarded.Says(
			fmt.Sprintf("the container %s publishes %s, which no gate covers, and UFW does not apply to it", port.Container, port.Listener()),
			"Publish it on 127.0.0.1, or run `switchgate init` in its stack's folder.")
		if slices.ContainsFunc(gates, func(gate policy.Gate) bool { return gate.Stack == port.Project }) {
			f.Severity, f.Fix = finding.Error, "It was started by hand. Run `sudo switchgate up` in the stack's folder to gate it as the files say, or `sudo switchgate repair` to close it."
		}
		r.Findings = append(r.Findings, f)
	}
}

func guarded(binding policy.Binding, gates []policy.Gate) bool {
	next := int(binding.Host.First)
	for advanced := true; advanced && next <= int(binding.Host.Last); {
		advanced = false
		for _, gate := range gates {
			for _, port := range gate.Ports {
				if port.Protocol == binding.Protocol && (!port.Address.IsValid() || port.Address == binding.Address) &&
					int(port.Host.First) <= next && next <= int(port.Host.Last) {
					next, advanced = int(port.Host.Last)+1, true
				}
			}
		}
	}
	return next > int(binding.Host.Last)
}

func describe(o Observation) Stack {
	stack := Stack{
		Name: o.Store.Stack, Generation: o.State.Current, Release: o.Release != nil,
		GateActive: o.GateActive, FlushProof: o.Held, UFWActive: o.Filter.Active(), Ports: []Port{}, Bridges: []Bridge{},
	}
	if o.State.Provisional != nil {
		stack.ConfirmBy = o.State.Provisional.Deadline
	}
	for _, f := range o.Findings {
		if f.Severity == finding.Error {
			stack.Drifts++
		}
	}
	for _, port := range o.Gate.Ports {
		stack.Ports = append(stack.Ports, publishedPort(o, port))
	}
	for _, port := range o.Gate.HostPorts {
		stack.addHostPort(o, port)
	}
	for _, bridge := range o.Gate.Bridges {
		stack.Bridges = append(stack.Bridges, Bridge{bridge.Name, bridge.Subnet.String(), bridge.Contained,
			o.Counters[nft.RoutingInto(bridge.Name)].Dropped + o.Counters[nft.Leaving(bridge.Name)].Dropped})
	}
	return stack
}

func layers(gate, firewall, front bool) []string {
	active := []string{}
	for i, on := range []bool{gate, firewall, front} {
		if on {
			active = append(active, []string{"nft", "ufw", "nginx"}[i])
		}
	}
	return active
}

func publishedPort(o Observation, port policy.GatedPort) Port {
	described := Port{Name: port.String(), Listener: port.Listener(), Sources: []string{}, Counter: o.Counters[port.Listener()]}
	for _, source := range port.Allow {
		if port.Serves(source.Prefix.Addr()) {
			described.Sources = append(described.Sources, source.String())
		}
	}
	described.Layers = layers(o.GateActive, pinnedByUFW(o, port), hasFront(o, port.Service))
	switch {
	case port.Retired:
		described.Remark = "closed until install-systemd removes it"
	case len(port.Allow) > ufw.MaxSources:
		described.Remark = fmt.Sprintf("over %d sources: UFW admits the port, and nft alone pins them", ufw.MaxSources)
	case !port.DenyHost:
		described.Remark = "this host may connect"
	}
	return described
}

func pinnedByUFW(o Observation, port policy.GatedPort) bool {
	// UFW judges only our own bridges, which the containers are on once a release is deployed.
	if o.Release == nil || port.Retired || len(o.Gate.Bridges) == 0 || !o.Filter.Judges(ufw.Bridges(o.Gate)) {
		return false
	}
	onOurBridge := len(port.Endpoints) > 0 || len(port.Allow) == 0 && len(o.Release.Borrowed) == 0
	return onOurBridge && len(port.Allow) <= ufw.MaxSources && o.UFWPins(ufw.Rules(policy.Gate{Bridges: o.Gate.Bridges, Ports: []policy.GatedPort{port}}))
}

func hasFront(o Observation, name string) bool {
	if o.Release == nil {
		return false
	}
	configs, _ := o.Release.Configs(o.Store, o.Gate)
	service, _ := o.Release.Service(name)
	return service.Front != nil && slices.ContainsFunc(configs, func(c release.Config) bool { return c.Service == name && o.Configs.Has(c) })
}

func (s *Stack) addHostPort(o Observation, port policy.GatedHostPort) {
	listener := nft.HostPortListener(port)
	i := slices.IndexFunc(s.Ports, func(p Port) bool { return p.Listener == listener })
	if i < 0 {
		i = len(s.Ports)
		pinned := o.Filter.GuardsHostPorts() && o.UFWPins(ufw.Rules(policy.Gate{HostPorts: []policy.GatedHostPort{port}}))
		s.Ports = append(s.Ports, Port{
			Name: port.String(), Listener: listener, Sources: []string{},
			Layers: layers(o.GateActive, pinned, false), Counter: o.Counters[listener],
		})
	}
	if port.From.IsValid() {
		s.Ports[i].Sources = append(s.Ports[i].Sources, fmt.Sprintf("%s (%s)", port.Service, port.From))
	}
}
