package nft

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"switchgate/internal/gate/policy"
	"switchgate/internal/testhost/isolate"
)

// labLink is a veth from the server, which is the package's namespace, to another machine.
type labLink struct {
	name   string
	number int
}

var (
	tailnetLink   = labLink{"tailscale0", 1}
	ethernetLink  = labLink{"eth0", 2}
	beyondLink    = labLink{"eth1", 3}
	containerLink = labLink{"br0", 4}
)

func (l labLink) address(is4 bool, host int) netip.Addr {
	if is4 {
		return netip.MustParseAddr(fmt.Sprintf("192.168.%d.%d", l.number, host))
	}
	return netip.MustParseAddr(fmt.Sprintf("fd77:%d::%d", l.number, host))
}

func (l labLink) near(is4 bool) netip.Addr { return l.address(is4, 1) }
func (l labLink) far(is4 bool) netip.Addr  { return l.address(is4, 2) }

// lab is the server and three machines. The world has two links to the server, and may use any source address.
type lab struct{ server, world, beyond, container netns.NsHandle }

func newLab(t *testing.T) lab {
	isolate.Require(t)
	var l lab
	for _, namespace := range []*netns.NsHandle{&l.world, &l.beyond, &l.container} {
		must(t, onNewThread(func() (err error) { *namespace, err = netns.New(); return err }))
		t.Cleanup(func() { namespace.Close() })
	}
	var err error
	l.server, err = netns.Get()
	must(t, err)
	t.Cleanup(func() { l.server.Close() })
	for _, namespace := range []netns.NsHandle{l.server, l.world, l.beyond, l.container} {
		must(t, within(namespace, func() error {
			return errors.Join(sysctl("ipv4/conf/all/rp_filter", "0"), sysctl("ipv4/conf/default/rp_filter", "0"), sysctl("ipv6/conf/default/accept_dad", "0"))
		}))
	}
	must(t, errors.Join(sysctl("ipv4/ip_forward", "1"), sysctl("ipv6/conf/all/forwarding", "1")))
	for link, machine := range map[labLink]netns.NsHandle{tailnetLink: l.world, ethernetLink: l.world, beyondLink: l.beyond, containerLink: l.container} {
		link.plug(t, machine)
	}
	must(t, within(l.world, acceptEveryAddress))
	return l
}

func sysctl(name, value string) error { return os.WriteFile("/proc/sys/net/"+name, []byte(value), 0) }

func onNewThread(work func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked, so the thread serves nothing else
		done <- work()
	}()
	return <-done
}

func within(namespace netns.NsHandle, work func() error) error {
	return onNewThread(func() error {
		if err := netns.Set(namespace); err != nil {
			return err
		}
		return work()
	})
}

func everything(is4 bool) *net.IPNet {
	return netipx.PrefixIPNet(netip.PrefixFrom(tailnetLink.near(is4), 0).Masked())
}

func familyOf(is4 bool) int {
	if is4 {
		return unix.AF_INET
	}
	return unix.AF_INET6
}

func (l labLink) plug(t *testing.T, machine netns.NsHandle) {
	veth := &netlink.Veth{LinkAttrs: netlink.NewLinkAttrs(), PeerName: l.name, PeerNamespace: netlink.NsFd(machine), PeerHardwareAddr: l.hardware(2)}
	veth.Name, veth.HardwareAddr = l.name, l.hardware(1)
	must(t, netlink.LinkAdd(veth))
	t.Cleanup(func() { _ = netlink.LinkDel(veth) })
	must(t, errors.Join(l.configure(1, 2), within(machine, func() error { return l.configure(2, 1) })))
}

func (l labLink) hardware(host byte) net.HardwareAddr {
	return net.HardwareAddr{2, 0, 0, 0, byte(l.number), host}
}

// configure sets up one end. A packet marked with the link's number leaves by it, and an unmarked one by the first link.
func (l labLink) configure(self, other int) error {
	link, err := netlink.LinkByName(l.name)
	if err != nil {
		return err
	}
	errs, index := []error{netlink.LinkSetUp(link)}, link.Attrs().Index
	for _, is4 := range []bool{true, false} {
		own, peer := l.address(is4, self), l.address(is4, other).AsSlice()
		marked := netlink.NewRule()
		marked.Family, marked.Mark, marked.Table = familyOf(is4), uint32(l.number), l.number
		errs = append(errs,
			netlink.AddrAdd(link, &netlink.Addr{IPNet: netipx.PrefixIPNet(netip.PrefixFrom(own, own.BitLen()-8)), Flags: unix.IFA_F_NODAD}),
			netlink.NeighAdd(&netlink.Neigh{LinkIndex: index, IP: peer, HardwareAddr: l.hardware(byte(other)), State: netlink.NUD_PERMANENT}),
			netlink.RouteAdd(&netlink.Route{LinkIndex: index, Dst: everything(is4), Gw: peer, Priority: l.number}),
			netlink.RouteAdd(&netlink.Route{LinkIndex: index, Dst: everything(is4), Gw: peer, Table: l.number}),
			netlink.RuleAdd(marked))
	}
	return errors.Join(errs...)
}

// acceptEveryAddress delivers locally whatever the server sends out by its default route.
func acceptEveryAddress() error {
	const table = 100
	errs := []error{netlink.LinkSetUp(&netlink.Device{Index: 1})}
	for _, is4 := range []bool{true, false} {
		arrived := netlink.NewRule()
		arrived.Family, arrived.IifName, arrived.Table = familyOf(is4), tailnetLink.name, table
		errs = append(errs, netlink.RuleAdd(arrived),
			netlink.RouteAdd(&netlink.Route{LinkIndex: 1, Dst: everything(is4), Type: unix.RTN_LOCAL, Scope: netlink.SCOPE_HOST, Table: table}))
	}
	return errors.Join(errs...)
}

// flow is a client's call to a server, and the answer.
type flow struct {
	client, server netns.NsHandle
	via            labLink // the link that the world sends on
	protocol       policy.Protocol
	from, to       netip.AddrPort
}

func (f flow) String() string {
	return fmt.Sprintf("%s %s -> %s %s", f.protocol, f.from, f.to, f.via.name)
}

// conversation is a flow's two sockets.
type conversation struct {
	flow
	caller, callee int
}

func (f flow) open(t failer) conversation {
	return conversation{f, f.socket(t, f.client, f.from), f.socket(t, f.server, f.to)}
}

func (c conversation) close() {
	_ = errors.Join(unix.Close(c.caller), unix.Close(c.callee))
}

func (f flow) socket(t failer, namespace netns.NsHandle, address netip.AddrPort) (socket int) {
	kind := map[policy.Protocol]int{policy.TCP: unix.SOCK_STREAM, policy.UDP: unix.SOCK_DGRAM}[f.protocol]
	must(t, within(namespace, func() (err error) {
		socket, err = unix.Socket(familyOf(address.Addr().Is4()), kind|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
		return err
	}))
	must(t, errors.Join(
		unix.SetsockoptInt(socket, unix.SOL_IP, unix.IP_TRANSPARENT, 1), // any source address
		unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1),
		unix.SetsockoptLinger(socket, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1}),
		unix.Bind(socket, socketAddress(address))))
	return socket
}

func socketAddress(address netip.AddrPort) unix.Sockaddr {
	if address.Addr().Is4() {
		return &unix.SockaddrInet4{Addr: address.Addr().As4(), Port: int(address.Port())}
	}
	return &unix.SockaddrInet6{Addr: address.Addr().As16(), Port: int(address.Port())}
}

// ready waits long only for what is expected: a veth delivers within the sender's system call, unless the machine is overloaded.
func ready(socket int, event int16, expected bool) bool {
	patience := unix.NsecToTimespec(int64(200 * time.Microsecond))
	if expected {
		patience.Sec = 5
	}
	for {
		if n, err := unix.Ppoll([]unix.PollFd{{Fd: int32(socket), Events: event}}, &patience, nil); !errors.Is(err, unix.EINTR) {
			return n > 0
		}
	}
}

// call reports whether the callee hears from the caller. For TCP that takes a whole handshake.
func (c conversation) call(t failer, expected bool) bool {
	must(t, unix.SetsockoptInt(c.caller, unix.SOL_SOCKET, unix.SO_MARK, c.via.number))
	if c.protocol == policy.UDP {
		return delivered(c.caller, c.callee, socketAddress(c.to), expected)
	}
	must(t, unix.Listen(c.callee, 1))
	if err := unix.Connect(c.caller, socketAddress(c.to)); !errors.Is(err, unix.EINPROGRESS) {
		must(t, err)
	}
	return ready(c.callee, unix.POLLIN, expected)
}

// answer reports whether a datagram from the callee reaches the caller.
func (c conversation) answer(t failer, expected bool) bool {
	caller, err := unix.Getsockname(c.caller)
	must(t, err)
	return delivered(c.callee, c.caller, caller, expected)
}

func delivered(sender, receiver int, to unix.Sockaddr, expected bool) bool {
	if unix.Sendto(sender, []byte{1}, 0, to) != nil || !ready(receiver, unix.POLLIN, expected) {
		return false
	}
	_, err := unix.Read(receiver, make([]byte, 1))
	return err == nil
}

// require fails unless the flow works both ways when it should, and does not reach the server when it should not.
func (f flow) require(t failer, passes bool, why string) {
	t.Helper()
	c := f.open(t)
	defer c.close()
	if got := c.call(t, passes); got != passes {
		t.Fatalf("%s: %v arrives: %t, want %t", why, f, got, passes)
	}
	if passes && f.protocol == policy.UDP && !c.answer(t, true) {
		t.Fatalf("%s: %v gets no answer", why, f)
	}
}
