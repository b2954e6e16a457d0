package smoke

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"syscall"

	"github.com/vishvananda/netns"
	"golang.org/x/sync/errgroup"

	"switchgate/internal/gate/policy"
	"switchgate/internal/system/docker"
	"switchgate/nft"
)

// discardPort is where a probe goes when any port would do.
const discardPort = 9

// drop is a packet that the gate must drop. Silence alone proves nothing, so the gate's counter has to move too.
type drop struct {
	claim    string
	from     netns.NsHandle
	protocol policy.Protocol
	to       netip.AddrPort
	counter  string
	// dockerFirst marks a packet that Docker 28 and later drop before the gate can count it.
	dockerFirst bool
	answered    bool
}

func (t *tester) probeDrops(ctx context.Context) error {
	outside, err := newOutsider()
	if err != nil {
		return err
	}
	defer outside.close()
	drops := t.outsiderDrops(outside)
	for _, container := range t.containers {
		if namespace, err := netns.GetFromPid(container.State.Pid); err == nil {
			defer namespace.Close()
			drops = append(drops, t.containmentDrops(container, namespace, outside)...)
		}
	}
	var probes errgroup.Group
	probes.SetLimit(256)
	for i := range drops {
		probes.Go(func() error { drops[i].send(ctx); return nil })
	}
	_ = probes.Wait()
	after, err := t.observer.Records()
	if err != nil {
		return err
	}
	t.judgeDrops(drops, after.Gate.Counters)
	return nil
}

func (t *tester) judgeDrops(drops []drop, after map[string]nft.Counter) {
	sent, certain := map[string]uint64{}, map[string]uint64{}
	for _, d := range drops {
		sent[d.counter]++
		if !d.dockerFirst {
			certain[d.counter]++
		}
	}
	for _, d := range drops {
		expected := certain[d.counter]
		if d.dockerFirst {
			expected = sent[d.counter]
		}
		switch counted := after[d.counter].Dropped >= t.Counters[d.counter].Dropped+expected; {
		case d.answered:
			t.judge(d.claim, Packets, "the probe was answered", t.RepairFix())
		case !counted && d.dockerFirst && t.GateActive:
			t.unproven(d.claim, "there was no answer, but the probe did not get as far as the gate: Docker 28 and later drop it first")
		default:
			t.judge(d.claim, Packets, unless(counted, "the gate did not drop the probe"), t.RepairFix())
		}
	}
}

func (d *drop) send(ctx context.Context) {
	conn, err := dialFrom(ctx, d.from, string(d.protocol), d.to)
	if err != nil {
		d.answered = errors.Is(err, syscall.ECONNREFUSED)
		return
	}
	defer conn.Close()
	d.answered = d.protocol == policy.TCP
	if !d.answered {
		_, _ = conn.Write([]byte("switchgate smoke\n")) // the counter says whether it left
	}
}

func (t *tester) outsiderDrops(outside *outsider) []drop {
	var drops []drop
	add := func(what string, protocol policy.Protocol, to netip.Addr, port uint16, counter string, dockerFirst bool) {
		address := netip.AddrPortFrom(to, port)
		drops = append(drops, drop{
			claim: fmt.Sprintf("an outsider is dropped at %s, %s/%s", what, address, protocol),
			from:  outside.namespace, protocol: protocol, to: address, counter: counter, dockerFirst: dockerFirst,
		})
	}
	for i, port := range t.Gate.Ports {
		addresses := outside.host[:]
		if port.Address.IsValid() {
			addresses = []netip.Addr{port.Address}
		}
		for _, address := range addresses {
			self := outside.self[familyIndex(address)]
			switch {
			case slices.ContainsFunc(t.Gate.Ports[:i], func(earlier policy.GatedPort) bool { return earlier.Overlaps(port.Binding) }):
			case !self.IsValid() || address == netip.IPv6Loopback(): // the kernel takes no such packet from outside
			case port.Admits(self, outside.link):
				t.unproven("an outsider is dropped at "+port.String(), "the policy admits any address")
			default:
				add(port.String(), port.Protocol, address, port.Host.First, port.Listener(), address.IsLoopback())
			}
		}
	}
	for _, port := range t.Gate.HostPorts {
		add(port.String(), port.Protocol, port.Gateway, port.Ports.First, nft.HostPortListener(port), false)
	}
	for i, bridge := range t.Gate.Bridges {
		// While a bridge is being renamed, the rule for its first name counts for both.
		if slices.ContainsFunc(t.Gate.Bridges[:i], func(earlier policy.Bridge) bool { return earlier.Subnet.Overlaps(bridge.Subnet) }) {
			continue
		}
		// No container has the subnet's first address, so this probe gets to the gate under any Docker.
		add("the subnet of "+bridge.Name, policy.TCP, bridge.Subnet.Addr(), discardPort, nft.RoutingInto(bridge.Name), false)
		for _, container := range t.containers {
			port := uint16(discardPort)
			if bindings := container.Bindings(); len(bindings) > 0 {
				port = bindings[0].Target
			}
			if address, attached := addressOn(container, bridge); attached {
				add("the address of "+container.Service(), policy.TCP, address, port, nft.RoutingInto(bridge.Name), true)
			}
		}
	}
	return drops
}

func addressOn(container docker.Container, bridge policy.Bridge) (netip.Addr, bool) {
	for _, network := range container.NetworkSettings.Networks {
		if address, err := netip.ParseAddr(network.IPAddress); err == nil && bridge.Subnet.Contains(address) {
			return address, true
		}
	}
	return netip.Addr{}, false
}

// containmentDrops aim only at this host, so that a broken gate sends nothing anywhere else.
func (t *tester) containmentDrops(container docker.Container, namespace netns.NsHandle, outside *outsider) []drop {
	var drops []drop
	add := func(to netip.Addr, counter string) {
		drops = append(drops, drop{
			claim: fmt.Sprintf("%s cannot reach this host at %s", container.Service(), to),
			from:  namespace, protocol: policy.TCP, to: netip.AddrPortFrom(to, discardPort), counter: counter,
		})
	}
	for _, network := range t.Policy.Networks {
		if _, attached := addressOn(container, policy.Bridge{Subnet: network.Subnet}); attached && network.Contained {
			add(network.Gateway, nft.Leaving(network.Bridge))
		}
	}
	for _, proxy := range t.Gate.Proxies {
		if proxy.Service == container.Service() {
			add(outside.host[0], nft.ProxyRefused(proxy))
			break // The probe leaves by one address.
		}
	}
	return drops
}
