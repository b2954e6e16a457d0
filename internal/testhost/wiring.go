package testhost

import (
	"errors"
	"fmt"
	"net"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// The interface of each segment, which is also the name of the segment's bridge.
const (
	tailnet  = "tailscale0"
	ethernet = "eth0"
)

const containerRange = "172.16.0.0/12"

// cable joins one machine to one segment.
type cable struct {
	id        byte // the end of its MAC address, and of its port's name
	segment   string
	addresses []string
	routes    map[string]string // destination to gateway
}

var serverCables = []cable{
	{1, tailnet, []string{"100.64.0.10/10", "fd7a:115c:a1e0::10/48"}, nil},
	{2, ethernet, []string{"192.168.77.10/24", "fd77::10/64"}, nil},
}

// A neighbour may route anything at the server: container addresses, or its tailnet address.
var neighbourCables = map[Place]cable{
	Proxy: {
		3, tailnet, []string{"100.64.0.20/10", "fd7a:115c:a1e0::20/48"},
		map[string]string{containerRange: "100.64.0.10"},
	},
	Stranger: {
		4, tailnet, []string{"100.64.0.66/10", "fd7a:115c:a1e0::66/48"},
		map[string]string{containerRange: "100.64.0.10"},
	},
	LAN: {
		5, ethernet, []string{"192.168.77.66/24", "fd77::66/64"},
		map[string]string{
			containerRange:           "192.168.77.10",
			"100.64.0.10/32":         "192.168.77.10",
			"fd7a:115c:a1e0::10/128": "fd77::10",
		},
	},
}

// wiring is all that outlives a reboot: the neighbours, and a namespace with the two bridges.
type wiring struct {
	switches   *Network
	neighbours map[Place]*Network
}

func newWiring() (_ *wiring, err error) {
	switches, err := newNetwork()
	if err != nil {
		return nil, err
	}
	w := &wiring{switches, map[Place]*Network{}}
	defer func() {
		if err != nil {
			w.close()
		}
	}()
	err = switches.Do(func() error { return errors.Join(addBridge(tailnet), addBridge(ethernet)) })
	if err != nil {
		return nil, err
	}
	for place, c := range neighbourCables {
		network, err := w.connect(c)
		if err != nil {
			return nil, err
		}
		w.neighbours[place] = network
	}
	return w, nil
}

// connect makes a new network with these cables plugged in.
func (w *wiring) connect(cables ...cable) (*Network, error) {
	network, err := newNetwork()
	if err != nil {
		return nil, err
	}
	for _, c := range cables {
		err = w.switches.Do(func() error { return c.plug(network) })
		if err == nil {
			err = network.Do(c.configure)
		}
		if err != nil {
			network.close()
			return nil, fmt.Errorf("connect %s: %w", c.addresses[0], err)
		}
	}
	return network, nil
}

// unplug removes cables now: the kernel frees a namespace late, and until then it would answer.
func (w *wiring) unplug(cables ...cable) error {
	return w.switches.Do(func() error {
		for _, c := range cables {
			port, err := netlink.LinkByName(c.port())
			if _, gone := errors.AsType[netlink.LinkNotFoundError](err); gone {
				continue // the test deleted the server's end
			}
			if err == nil {
				err = netlink.LinkDel(port)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func (w *wiring) close() {
	w.switches.close()
	for _, network := range w.neighbours {
		network.close()
	}
}

func (c cable) port() string { return fmt.Sprint("port", c.id) }

// plug runs among the bridges. The MAC address is fixed, so neighbours reach a rebooted server at once.
func (c cable) plug(into *Network) error {
	bridge, err := netlink.LinkByName(c.segment)
	if err != nil {
		return err
	}
	attributes := netlink.NewLinkAttrs()
	attributes.Name, attributes.MasterIndex, attributes.Flags = c.port(), bridge.Attrs().Index, net.FlagUp
	veth := netlink.NewVeth(attributes)
	veth.PeerName, veth.PeerHardwareAddr = c.segment, net.HardwareAddr{2, 0, 0, 0, 0, c.id}
	return withDescriptor(into.file, func(fd int) error {
		veth.PeerNamespace = netlink.NsFd(fd)
		return netlink.LinkAdd(veth)
	})
}

// configure runs at the machine's end of the cable.
func (c cable) configure() error {
	link, err := netlink.LinkByName(c.segment)
	if err != nil {
		return err
	}
	if err := netlink.LinkSetUp(link); err != nil {
		return err
	}
	for _, text := range c.addresses {
		prefix, err := netlink.ParseIPNet(text)
		if err != nil {
			return err
		}
		if err := netlink.AddrAdd(link, &netlink.Addr{IPNet: prefix, Flags: unix.IFA_F_NODAD}); err != nil {
			return err
		}
	}
	for destination, gateway := range c.routes {
		prefix, err := netlink.ParseIPNet(destination)
		if err != nil {
			return err
		}
		if err := netlink.RouteAdd(&netlink.Route{Dst: prefix, Gw: net.ParseIP(gateway)}); err != nil {
			return err
		}
	}
	return nil
}

func addBridge(name string) error {
	attributes := netlink.NewLinkAttrs()
	attributes.Name, attributes.Flags = name, net.FlagUp
	return netlink.LinkAdd(&netlink.Bridge{LinkAttrs: attributes})
}

func setUp(name string) error {
	link, err := netlink.LinkByName(name)
	if err != nil {
		return err
	}
	return netlink.LinkSetUp(link)
}
