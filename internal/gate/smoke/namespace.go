package smoke

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"switchgate/internal/system/hostnet"
)

// patience is how long a probe waits for an answer that takes microseconds when it comes.
const patience = 500 * time.Millisecond

// onOwnThread runs work on a thread that ends with it, so that work may leave the thread in another namespace.
func onOwnThread(work func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		done <- work()
	}()
	return <-done
}

// dialFrom connects from within a network namespace.
func dialFrom(ctx context.Context, namespace netns.NsHandle, network string, to netip.AddrPort) (conn net.Conn, err error) {
	err = onOwnThread(func() error {
		if err := netns.Set(namespace); err != nil {
			return err
		}
		conn, err = (&net.Dialer{Timeout: patience}).DialContext(ctx, network, to.String())
		return err
	})
	return conn, err
}

// outsider is a machine that routes everything at this host. Its namespace has no name, so even a kill leaves nothing behind.
type outsider struct {
	namespace  netns.NsHandle
	link       string
	host, self [2]netip.Addr // IPv4 and IPv6; the latter are zero on a host without IPv6
}

func familyIndex(address netip.Addr) int {
	if address.Is4() {
		return 0
	}
	return 1
}

func newOutsider() (_ *outsider, err error) {
	o := &outsider{link: fmt.Sprintf("sgsmoke%d", os.Getpid())}
	if o.host[0], err = unusedLink(); err != nil {
		return nil, err
	}
	o.host[1] = netip.MustParseAddr("2001:db8:5367::1")
	o.self = [2]netip.Addr{o.host[0].Next(), o.host[1].Next()}
	if err := onOwnThread(func() (err error) { o.namespace, err = netns.New(); return err }); err != nil {
		return nil, fmt.Errorf("make a network namespace: %w", err)
	}
	err = o.wire()
	if err == nil && o.host[1].IsValid() {
		err = awaitLocal(o.host[1])
	}
	if err != nil {
		o.close()
		return nil, fmt.Errorf("connect the probe's namespace: %w", err)
	}
	return o, nil
}

// awaitLocal waits for the kernel to take up an IPv6 address, which it does some time after the link has come up.
// Until then a probe to it is not one to this host, and the gate lets it be.
func awaitLocal(address netip.Addr) error {
	for start := time.Now(); time.Since(start) < 5*time.Second; time.Sleep(5 * time.Millisecond) {
		if routes, _ := netlink.RouteGet(address.AsSlice()); len(routes) > 0 && routes[0].Type == unix.RTN_LOCAL {
			return nil
		}
	}
	return fmt.Errorf("%s did not become an address of this host", address)
}

// unusedLink returns the first address of a /30, from a range that is reserved for documentation.
func unusedLink() (netip.Addr, error) {
	routes, err := hostnet.Routes()
	for _, start := range []string{"198.51.100.248", "192.0.2.248", "203.0.113.248"} {
		link := netip.PrefixFrom(netip.MustParseAddr(start), 30)
		if !slices.ContainsFunc(routes, func(route hostnet.Route) bool { return route.Prefix.Overlaps(link) }) {
			return link.Addr().Next(), err
		}
	}
	return netip.Addr{}, errors.New("this host routes every address range that the probe could use")
}

func (o *outsider) wire() error {
	const inside = "outside"
	veth := &netlink.Veth{LinkAttrs: netlink.NewLinkAttrs(), PeerName: inside, PeerNamespace: netlink.NsFd(o.namespace)}
	veth.Name = o.link
	if err := errors.Join(netlink.LinkAdd(veth), netlink.LinkSetUp(veth), addAddress(veth, o.host[0])); err != nil {
		return err
	}
	if addAddress(veth, o.host[1]) != nil {
		o.host[1], o.self[1] = netip.Addr{}, netip.Addr{}
	}
	near, err := netlink.LinkByName(o.link)
	if err != nil {
		return err
	}
	return onOwnThread(func() error {
		if err := netns.Set(o.namespace); err != nil {
			return err
		}
		far, err := netlink.LinkByName(inside)
		if err != nil {
			return err
		}
		// With its own loopback down, this lets the outsider send to 127.0.0.1 as a hostile neighbour would.
		errs := []error{netlink.LinkSetUp(far), os.WriteFile("/proc/sys/net/ipv4/conf/"+inside+"/route_localnet", []byte("1"), 0)}
		for i, self := range o.self {
			if self.IsValid() {
				// A fixed neighbour entry keeps the probe independent of how the host's firewall treats discovery.
				errs = append(errs, addAddress(far, self),
					netlink.NeighAdd(&netlink.Neigh{LinkIndex: far.Attrs().Index, IP: o.host[i].AsSlice(), HardwareAddr: near.Attrs().HardwareAddr, State: netlink.NUD_PERMANENT}),
					netlink.RouteAdd(&netlink.Route{LinkIndex: far.Attrs().Index, Gw: o.host[i].AsSlice(), Src: self.AsSlice()}))
			}
		}
		return errors.Join(errs...)
	})
}

func addAddress(link netlink.Link, address netip.Addr) error {
	return netlink.AddrAdd(link, &netlink.Addr{IPNet: netipx.PrefixIPNet(netip.PrefixFrom(address, address.BitLen()-2)), Flags: unix.IFA_F_NODAD})
}

func (o *outsider) close() {
	if link, err := netlink.LinkByName(o.link); err == nil {
		_ = netlink.LinkDel(link) // it goes with the namespace anyway, a moment later
	}
	o.namespace.Close()
}
