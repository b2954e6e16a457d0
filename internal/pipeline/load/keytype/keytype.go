// Package keytype holds the types that keys of an env file are parsed into.
package keytype

import (
	"errors"
	"net/netip"
	"strconv"
	"strings"

	"switchgate/internal/gate/policy"
	"switchgate/internal/pipeline/load/compose"
)

// The types of settings. Each is zero unless its key is set and valid.
//
//nolint:revive // One comment covers them all.
type (
	IPv4         struct{ netip.Addr }
	TailnetIPv4  struct{ netip.Addr }
	LoopbackIPv4 struct{ netip.Addr }
	SmallSubnet  struct{ netip.Prefix }
	LoopbackCIDR struct{ netip.Prefix }
	NonRootID    uint32
	Port         uint16
)

var errMalformed = errors.New("malformed")

// keepIf stores value in field if it is valid.
func keepIf[T any](valid bool, field *T, value T) error {
	if !valid {
		return errMalformed
	}
	*field = value
	return nil
}

// Decode accepts only a valid IPv4.
func (a *IPv4) Decode(text string) error {
	address, _ := netip.ParseAddr(text)
	return keepIf(address.Is4() && !address.IsUnspecified(), &a.Addr, address)
}

// Decode accepts only a valid TailnetIPv4.
func (a *TailnetIPv4) Decode(text string) error {
	address, _ := netip.ParseAddr(text)
	return keepIf(policy.Tailnet4.Contains(address), &a.Addr, address)
}

// Decode accepts only a valid LoopbackIPv4.
func (a *LoopbackIPv4) Decode(text string) error {
	address, _ := netip.ParseAddr(text)
	return keepIf(address.Is4() && address.IsLoopback(), &a.Addr, address)
}

// Decode accepts only a valid SmallSubnet.
func (s *SmallSubnet) Decode(text string) error {
	subnet, _ := netip.ParsePrefix(text)
	valid := subnet.Addr().Is4() && subnet.Addr().IsPrivate() && subnet == subnet.Masked() && subnet.Bits() >= 24 && subnet.Bits() <= 29
	return keepIf(valid, &s.Prefix, subnet)
}

// Decode accepts only a valid LoopbackCIDR.
func (c *LoopbackCIDR) Decode(text string) error {
	prefix, _ := netip.ParsePrefix(text)
	return keepIf(prefix.Addr().Is4() && prefix.Addr().IsLoopback() && prefix.IsSingleIP(), &c.Prefix, prefix)
}

// Decode accepts only a valid NonRootID.
func (n *NonRootID) Decode(text string) error {
	id, err := strconv.ParseUint(text, 10, 31)
	return keepIf(err == nil && id > 0, n, NonRootID(id))
}

// Decode accepts only a valid Port.
func (p *Port) Decode(text string) error {
	ports, ok := compose.ParsePortRange(text)
	return keepIf(ok && !strings.Contains(text, "-"), p, Port(ports.First))
}
