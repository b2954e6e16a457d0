package smoke

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"syscall"

	"github.com/vishvananda/netns"

	"switchgate/internal/gate/policy"
	"switchgate/internal/system/docker"
	"switchgate/internal/system/hostnet"
)

func dialFromContainer(ctx context.Context, container docker.Container, to netip.AddrPort) (net.Conn, error) {
	namespace, err := netns.GetFromPid(container.State.Pid)
	if err != nil {
		return nil, err
	}
	defer namespace.Close()
	return dialFrom(ctx, namespace, "tcp", to)
}

func (t *tester) probeHostPorts(ctx context.Context) {
	for _, port := range t.Gate.HostPorts {
		if !port.From.IsValid() {
			continue
		}
		to := netip.AddrPortFrom(port.Gateway, port.Ports.First)
		claim := fmt.Sprintf("%s reaches the host at %s/%s", port.Service, to, port.Protocol)
		container, running := t.running(port.Service)
		if !running || port.Protocol == policy.UDP {
			t.unproven(claim, cmp.Or(unless(running, "it is not running"), "UDP gives no sign of arrival"))
			continue
		}
		switch conn, err := dialFromContainer(ctx, container, to); {
		case err == nil:
			conn.Close()
			t.judge(claim, Packets, "", "")
		case errors.Is(err, syscall.ECONNREFUSED):
			t.judge(claim, Packets, "its packets arrive, but nothing listens there", fmt.Sprintf("Start the host's service, listening on %s.", to))
		default:
			t.judge(claim, Packets, "there is no answer", "Look for a UFW rule of your own that denies it, then run: sudo switchgate repair")
		}
	}
}

// checkListeners finds a program that took a port first, and so gets the traffic that is meant for a container.
func (t *tester) checkListeners() error {
	ports := slices.Clone(t.Gate.Ports)
	for _, port := range t.Gate.HostPorts {
		if port.From.IsValid() {
			ports = append(ports, policy.GatedPort{Address: port.Gateway, Protocol: port.Protocol, Host: port.Ports})
		}
	}
	listeners, err := hostnet.ListenersOn(ports)
	owners := hostnet.Owners(listeners)
	for _, port := range ports {
		var programs []string
		for i, listener := range listeners {
			if listener.Overlaps(port.Binding) && !slices.Contains(programs, owners[i]) {
				programs = append(programs, owners[i])
			}
		}
		if port.Service != "" {
			t.checkPublishedOwner(port, programs)
		} else if len(programs) > 0 {
			t.unproven("the intended program listens on "+port.Listener(), fmt.Sprintf("it is %q; only you know whether that is right", programs[0]))
		}
	}
	return err
}

func (t *tester) checkPublishedOwner(port policy.GatedPort, programs []string) {
	claim := fmt.Sprintf("%s belongs to %s", port.Listener(), port.Service)
	container, running := t.running(port.Service)
	switch foreign := slices.DeleteFunc(programs, hostnet.IsDocker); {
	case port.Retired:
	case len(foreign) > 0:
		t.judge(claim, ReadBack, fmt.Sprintf("%q listens there", foreign[0]), "Stop that program, then run: sudo switchgate repair")
	case !running:
		t.unproven(claim, "it is not running")
	default:
		t.judge(claim, ReadBack, unless(slices.ContainsFunc(container.Bindings(), port.Overlaps), "its container does not publish that port"), "Run: sudo install-systemd")
	}
}
