package nft

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/google/nftables/expr"
	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"switchgate/internal/gate/policy"
)

// match is a run of expressions that all must hold. Every one works in register 1.
type match []expr.Any

func all(matches ...match) match { return slices.Concat(matches...) }

// end is one end of a packet.
type end int

const (
	source end = iota
	destination
)

func (e end) other() end { return 1 - e }

func equals(load expr.Any, value []byte) match {
	return match{load, &expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: value}}
}

func meta(key expr.MetaKey) expr.Any { return &expr.Meta{Key: key, Register: 1} }

func native(value uint32) []byte { return binary.NativeEndian.AppendUint32(nil, value) }

func interfaceName(name string) []byte {
	padded := make([]byte, unix.IFNAMSIZ)
	copy(padded, name)
	return padded
}

// arrivesOn matches any interface when name is empty.
func arrivesOn(name string) match {
	if name == "" {
		return nil
	}
	return equals(meta(expr.MetaKeyIIFNAME), interfaceName(name))
}

func notFrom(name string) match {
	return match{meta(expr.MetaKeyIIFNAME), &expr.Cmp{Op: expr.CmpOpNeq, Register: 1, Data: interfaceName(name)}}
}

func leavesBy(name string) match { return equals(meta(expr.MetaKeyOIFNAME), interfaceName(name)) }

// loopback matches on expr.MetaKeyIIF or expr.MetaKeyOIF. Its index is 1 in every namespace.
func loopback(key expr.MetaKey) match { return equals(meta(key), native(1)) }

func notLoopback(key expr.MetaKey) match {
	return match{meta(key), &expr.Cmp{Op: expr.CmpOpNeq, Register: 1, Data: native(1)}}
}

// isReply does not match an untracked or invalid packet, so those are judged like new ones.
func isReply() match { return equals(&expr.Ct{Key: expr.CtKeyDIRECTION, Register: 1}, []byte{1}) }

func isRequest() match { return equals(&expr.Ct{Key: expr.CtKeyDIRECTION, Register: 1}, []byte{0}) }

// The bits of a flow's status.
const (
	seenReply      = 1 << 1
	destinationNAT = 1 << 5
)

func hasStatus(bits uint32) match {
	return match{
		&expr.Ct{Key: expr.CtKeySTATUS, Register: 1},
		&expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: 4, Mask: native(bits), Xor: native(0)},
		&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: native(bits)},
	}
}

func family(is4 bool) match {
	if is4 {
		return equals(meta(expr.MetaKeyNFPROTO), []byte{unix.NFPROTO_IPV4})
	}
	return equals(meta(expr.MetaKeyNFPROTO), []byte{unix.NFPROTO_IPV6})
}

func (e end) loadAddress(is4 bool) expr.Any {
	offset, length := uint32(8), uint32(16)
	if is4 {
		offset, length = 12, 4
	}
	return &expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: offset + uint32(e)*length, Len: length}
}

func (e end) is(address netip.Addr) match {
	return all(family(address.Is4()), equals(e.loadAddress(address.Is4()), address.AsSlice()))
}

// loadNetwork loads the address, cut to the length of prefix.
func (e end) loadNetwork(prefix netip.Prefix) match {
	is4, size := prefix.Addr().Is4(), prefix.Addr().BitLen()/8
	return append(family(is4), e.loadAddress(is4), &expr.Bitwise{
		SourceRegister: 1, DestRegister: 1, Len: uint32(size), Mask: netipx.PrefixIPNet(prefix).Mask, Xor: make([]byte, size),
	})
}

func (e end) within(prefix netip.Prefix) match {
	return append(e.loadNetwork(prefix), &expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: prefix.Masked().Addr().AsSlice()})
}

func (e end) addressIn(set string, is4 bool) match {
	return append(family(is4), e.loadAddress(is4), &expr.Lookup{SourceRegister: 1, SetName: set})
}

func (e end) addressType() expr.Any {
	return &expr.Fib{Register: 1, ResultADDRTYPE: true, FlagSADDR: e == source, FlagDADDR: e == destination}
}

// isHost includes broadcast and multicast, which a wildcard socket receives too. It leaves out routed traffic.
func (e end) isHost() match {
	return match{e.addressType(), &expr.Range{Op: expr.CmpOpEq, Register: 1, FromData: native(unix.RTN_LOCAL), ToData: native(unix.RTN_MULTICAST)}}
}

func (e end) isAnotherMachine() match { return equals(e.addressType(), native(unix.RTN_UNICAST)) }

func carries(protocol policy.Protocol) match {
	if protocol == policy.UDP {
		return equals(meta(expr.MetaKeyL4PROTO), []byte{unix.IPPROTO_UDP})
	}
	return equals(meta(expr.MetaKeyL4PROTO), []byte{unix.IPPROTO_TCP})
}

func (e end) loadPort(protocol policy.Protocol) match {
	return append(carries(protocol), &expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Offset: 2 * uint32(e), Len: 2})
}

func portBytes(port uint16) []byte { return binary.BigEndian.AppendUint16(nil, port) }

func (e end) port(protocol policy.Protocol, ports policy.PortRange) match {
	if ports.First == ports.Last {
		return append(e.loadPort(protocol), &expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: portBytes(ports.First)})
	}
	return append(e.loadPort(protocol), &expr.Range{Op: expr.CmpOpEq, Register: 1, FromData: portBytes(ports.First), ToData: portBytes(ports.Last)})
}

// listensOn matches a binding's address. The port is left to the map that leads to the rule.
func (e end) listensOn(binding policy.Binding) match {
	if binding.Address.IsValid() {
		return e.is(binding.Address)
	}
	return e.isHost()
}

// clearTailscaleMark stops tailscaled from masquerading the flow, so that the container sees the real peer.
// 0x400 is the same mark as Tailscale's nftables mode wrote it before 1.100.
func clearTailscaleMark() match {
	return match{
		meta(expr.MetaKeyMARK),
		&expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: 4, Mask: native(^uint32(0x40000 | 0x400)), Xor: native(0)},
		&expr.Meta{Key: expr.MetaKeyMARK, SourceRegister: true, Register: 1},
	}
}
