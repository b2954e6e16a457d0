// Package smoke tests an installed stack with real packets, and says what it could not test.
package smoke

import (
	"context"
	"fmt"
	"slices"

	"switchgate/internal/gate/policy"
	"switchgate/internal/output/finding"
	"switchgate/internal/output/rule"
	"switchgate/internal/pipeline/observe"
	"switchgate/internal/state"
	"switchgate/internal/status"
	"switchgate/internal/system/docker"
	"switchgate/ufw"
)

// Result is how a check came out. Unproven is never counted as a pass.
type Result string

// The results.
const (
	Pass     Result = "pass"
	Fail     Result = "fail"
	Unproven Result = "unproven"
)

// Method is what a check rests on.
type Method string

// The methods.
const (
	Packets  Method = "packets"
	ReadBack Method = "read-back"
	None     Method = "none"
)

// Check is one claim about the stack.
type Check struct {
	Claim  string `json:"claim"`
	Result Result `json:"result"`
	Method Method `json:"method"`
	Detail string `json:"detail,omitempty"`
}

// Report is every check of one stack.
type Report struct {
	Stack    string       `json:"stack"`
	Checks   []Check      `json:"checks"`
	Findings finding.List `json:"-"`
}

type tester struct {
	status.Observation
	observer   *observe.Observer
	report     *Report
	containers []docker.Container
}

// Run tests a stack. It adds one veth pair to the host for the time of the probes.
func Run(ctx context.Context, name string) (Report, error) {
	report := Report{Checks: []Check{}}
	observer, err := observe.New()
	if err != nil {
		return report, err
	}
	defer observer.Close()
	if report.Stack, err = state.Host.Choose(name); err != nil {
		return report, err
	}
	// The probes are judged by counters, which a change to the stack may reset.
	for _, mutex := range []state.Mutex{state.Store{Stack: report.Stack}.Mutex(), state.ProbeMutex} {
		lock, err := mutex.Lock(ctx, func() {})
		if err != nil {
			return report, err
		}
		defer lock.Close()
	}
	host, err := observer.Host(ctx, nil)
	if err != nil {
		return report, err
	}
	t := tester{observer: observer, report: &report}
	if t.Observation, err = status.Observe(ctx, observer, host, report.Stack); err != nil {
		return report, err
	}
	if docker.Running() {
		if t.containers, err = observer.Docker.Containers(ctx, report.Stack); err != nil {
			return report, err
		}
	}
	t.readBack()
	if err := t.probeDrops(ctx); err != nil {
		return report, err
	}
	t.probeHostPorts(ctx)
	t.probeFronts(ctx)
	t.probePublicURL(ctx)
	err = t.checkListeners()
	t.listUnprovable()
	return report, err
}

// judge records a claim, which fails if there is a problem.
func (t *tester) judge(claim string, method Method, problem, fix string) {
	if problem == "" {
		t.report.Checks = append(t.report.Checks, Check{Claim: claim, Result: Pass, Method: method})
		return
	}
	t.report.Checks = append(t.report.Checks, Check{claim, Fail, method, problem})
	t.report.Findings = append(t.report.Findings, rule.Smoke.Says(fmt.Sprintf("it is not true that %s: %s", claim, problem), fix))
}

func (t *tester) unproven(claim, why string) {
	t.report.Checks = append(t.report.Checks, Check{claim, Unproven, None, why})
}

func unless(ok bool, problem string) string {
	if ok {
		return ""
	}
	return problem
}

// readBack covers what no probe from this host can: a probe never arrives on the interface that the peers use.
func (t *tester) readBack() {
	t.report.Findings = append(t.report.Findings, t.Findings...)
	t.judge("the nft gate admits exactly the listed sources and interfaces", ReadBack, unless(t.GateActive, "the kernel's table is not the generation's"), t.RepairFix())
	t.judge("the gate survives a flush", ReadBack, unless(t.Held || t.Gate.Empty(), "the guard holds no table"), t.RepairFix())
	t.judge("UFW is active and judges the stack's bridges", ReadBack,
		unless(t.Filter.Active() && t.Filter.Judges(ufw.Bridges(t.Gate)), "its chains, or the jump to them, are not in place"), "Run `sudo ufw reload`, then `sudo switchgate repair`.")
	const pinned = "no other UFW rule defeats switchgate's"
	switch {
	case len(t.Defeats) > 0:
		t.judge(pinned, ReadBack, t.Defeats[0].Message, t.Defeats[0].Fix)
	case t.UFWPins(ufw.Rules(t.Gate)):
		t.judge(pinned, ReadBack, "", "")
	default:
		t.unproven(pinned, "one of your rules opens every port of this host to a network, which only the nft gate keeps out")
	}
	if len(t.Gate.HostPorts) > 0 && t.Filter.Active() {
		t.judge("UFW denies the host's ports by default", ReadBack, unless(t.Filter.GuardsHostPorts(), "it allows incoming connections"),
			"Allow your SSH port, then run: sudo ufw default deny incoming")
	}
	t.judge("UFW's rules, the units and the containers are those of the generation", ReadBack, unless(!t.Findings.Blocks(), "the host has drifted"), "`sudo switchgate status` lists each drift.")
}

func (t *tester) listUnprovable() {
	tailnet := false
	for _, port := range t.Gate.Ports {
		if len(port.Allow) > 0 {
			t.unproven("the admitted peers reach "+port.String(), "connect from one of them")
		}
		tailnet = tailnet || slices.ContainsFunc(port.Allow, func(source policy.Source) bool { return source.Interface == policy.TailnetInterface })
	}
	if tailnet {
		t.unproven("the tailnet's ACL and routes admit only those peers", "that is decided in the tailnet's control plane")
	}
}

// running returns a running container of a service.
func (t *tester) running(service string) (docker.Container, bool) {
	i := slices.IndexFunc(t.containers, func(c docker.Container) bool { return c.Service() == service && c.State.Status == "running" })
	if i < 0 {
		return docker.Container{}, false
	}
	return t.containers[i], true
}
