package policy

import (
	"net/netip"
	"reflect"
	"testing"
)

func assign(t *testing.T, p, previous Policy, containers int, taken ...string) Network {
	t.Helper()
	assigned, err := p.Assign(Surroundings{Previous: previous, Taken: func() (prefixes []netip.Prefix, _ error) {
		for _, text := range taken {
			prefixes = append(prefixes, netip.MustParsePrefix(text))
		}
		return prefixes, nil
	}}, map[string]int{"default": containers})
	if err != nil {
		t.Fatal(err)
	}
	return assigned.Networks[0]
}

func stackOf(services ...string) Policy {
	network := Network{Name: "default"}
	for _, service := range services {
		network.Members = append(network.Members, Member{Service: service})
	}
	return Policy{Stack: "a-rather-long-name", Networks: []Network{network}}
}

func TestAssignmentAvoidsRoutesAndThenStays(t *testing.T) {
	got := assign(t, stackOf("db", "web"), Policy{}, 2, "172.30.0.0/23")
	if got.Subnet.String() != "172.30.2.0/24" || got.Pool.String() != "172.30.2.128/25" || got.AddressOf("web").String() != "172.30.2.3" || len(got.Bridge) > 15 {
		t.Fatalf("%+v", got)
	}
	previous := Policy{Networks: []Network{got}}
	if again := assign(t, stackOf("db", "web"), previous, 2, "172.30.2.0/24"); !reflect.DeepEqual(got, again) {
		t.Errorf("a second assignment gives %+v", again)
	}
	// db's container still runs at its address while api gains access.
	if next := assign(t, stackOf("api", "web"), previous, 2); next.AddressOf("web") != got.AddressOf("web") || next.AddressOf("api") == got.AddressOf("db") {
		t.Errorf("after db gives way to api: %+v", next)
	}
	if large := assign(t, stackOf("web"), Policy{}, 1000, "172.16.0.0/12"); large.Subnet.String() != "10.213.0.0/21" {
		t.Errorf("for a thousand containers, with 172.16/12 routed: %+v", large)
	}
}

func TestPoolLeavesOutPinnedAddresses(t *testing.T) {
	p := stackOf("db", "web", "worker")
	p.Networks[0].Subnet = netip.MustParsePrefix("10.1.1.0/24")
	p.Networks[0].Members[0].Address, p.Networks[0].Members[1].Address = netip.MustParseAddr("10.1.1.200"), netip.MustParseAddr("10.1.1.2")
	if got := assign(t, p, Policy{}, 3); got.Pool.String() != "10.1.1.128/26" || got.AddressOf("worker").String() != "10.1.1.3" {
		t.Errorf("%+v", got)
	}
	p.Networks[0].Pool = p.Networks[0].Subnet
	if _, err := p.Assign(Surroundings{}, nil); err == nil {
		t.Error("a pool that fills the subnet leaves no address to pin, and yet there is no error")
	}
}
