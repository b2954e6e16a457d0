package nft

import (
	"strings"

	"github.com/google/nftables/expr"

	"switchgate/internal/gate/policy"
)

const (
	admitPrefix = "admit "
	dropPrefix  = "drop "
)

// Counter is how many packets the rules about one subject have admitted and dropped since they were loaded.
type Counter struct {
	Admitted uint64 `json:"admitted"`
	Dropped  uint64 `json:"dropped"`
}

// HostPortListener is the subject under which a host port is counted. A published port's is its Listener.
func HostPortListener(port policy.GatedHostPort) string {
	return policy.Binding{Address: port.Gateway, Protocol: port.Protocol, Host: port.Ports}.Listener()
}

// RoutingInto is the subject of packets sent straight to a bridge's addresses.
func RoutingInto(bridge string) string { return "routing into " + bridge }

// Leaving is the subject of packets that try to leave a contained bridge.
func Leaving(bridge string) string { return "leaving " + bridge }

// ProxyRefused is the subject of an egress proxy's packets to private addresses and to the host.
func ProxyRefused(proxy policy.GatedProxy) string {
	return "private destinations of " + proxy.Address.String()
}

// Counters returns the counters of a table that was read from the kernel, by subject.
func (t Table) Counters() map[string]Counter {
	counters := map[string]Counter{}
	for _, c := range t.chains {
		for _, r := range c.rules {
			for _, e := range r.exprs {
				packets, ok := e.(*expr.Counter)
				if !ok {
					continue
				}
				if subject, ok := strings.CutPrefix(r.comment, admitPrefix); ok {
					counters[subject] = Counter{counters[subject].Admitted + packets.Packets, counters[subject].Dropped}
				} else if subject, ok := strings.CutPrefix(r.comment, dropPrefix); ok {
					counters[subject] = Counter{counters[subject].Admitted, counters[subject].Dropped + packets.Packets}
				}
			}
		}
	}
	return counters
}
