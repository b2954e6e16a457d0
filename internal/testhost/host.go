// Package testhost boots disposable Debian servers with real systemd, Docker, Compose, UFW and
// nftables, each with three neighbours. They live in network namespaces that have no link to the
// machine's own network, so no rule loaded there can affect it.
//
//	Machine   Interface   IPv4           IPv6
//	Server    tailscale0  100.64.0.10    fd7a:115c:a1e0::10
//	Server    eth0        192.168.77.10  fd77::10
//	Proxy     tailscale0  100.64.0.20    fd7a:115c:a1e0::20
//	Stranger  tailscale0  100.64.0.66    fd7a:115c:a1e0::66
//	LAN       eth0        192.168.77.66  fd77::66
//
// The neighbours route 172.16.0.0/12 at the server, and LAN routes the server's tailnet addresses
// there too. UFW is active. The images are busybox:local, nginx:local and squid:local, and the user
// deploy (UID 1500) has sudo. tailscale0 is a veth, and a reboot keeps the page cache, so it does
// not test fsync.
//
// Namespaces and mounts have no names and are held only by this process and its children, so the
// kernel takes them down however the process ends.
package testhost

import (
	"errors"
	"fmt"
	"sync/atomic"

	"switchgate/internal/testhost/isolate"
)

// TB is the part of testing.TB that a host uses, so that programs can boot one too.
type TB interface {
	isolate.Skipper
	Errorf(format string, args ...any)
	Logf(format string, args ...any)
	Cleanup(func())
}

// Host is a server and its neighbours. A method that returns no error fails the test instead.
type Host struct {
	t TB
	*machine
}

// machine is the state that all of a host's handles share.
type machine struct {
	layers  []string // the read-only root file system, topmost first
	scratch *scratch
	wiring  *wiring
	power   atomic.Pointer[boot] // nil while the server is off
}

// Up boots a host and takes it down when the test ends. The first call on a machine builds the
// root file system, which takes a minute or two and needs the internet.
func Up(t TB) *Host {
	t.Helper()
	isolate.RequireRoot(t)
	image, err := cachedImage(t.Logf)
	if err != nil {
		t.Fatalf("test host: %v", err)
	}
	m, err := newMachine(image.layers())
	if err != nil {
		t.Fatalf("test host: %v", err)
	}
	t.Cleanup(func() {
		if err := m.destroy(); err != nil {
			t.Errorf("take the test host down: %v", err)
		}
	})
	h := &Host{t, m}
	h.check("copy Docker's state", image.copyDockerState(m.scratch.dir))
	h.PowerOn()
	h.WaitBooted()
	return h
}

// With returns a handle on the same host that fails t, for use in a subtest.
func (h *Host) With(t TB) *Host { return &Host{t, h.machine} }

// Reboot cuts the power and waits for the next boot to finish.
func (h *Host) Reboot() {
	h.t.Helper()
	h.CutPower()
	h.PowerOn()
	h.WaitBooted()
}

// CutPower kills every process on the server and discards its network namespace, with all rules
// and connections. Files stay, and the neighbours do not notice anything but silence.
func (h *Host) CutPower() {
	h.t.Helper()
	h.check("cut the power", h.powerOff())
}

// PowerOn starts a server whose power was cut, and returns as soon as systemd is running.
func (h *Host) PowerOn() {
	h.t.Helper()
	h.check("power on", h.powerOn())
}

// WaitBooted waits until systemd has no start-up job left. Units may have failed.
func (h *Host) WaitBooted() {
	h.t.Helper()
	h.check("boot", h.waitBooted())
}

func (h *Host) check(action string, err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatalf("test host: %s: %v", action, err)
	}
}

func newMachine(layers []string) (*machine, error) {
	scratch, err := newScratch()
	if err != nil {
		return nil, err
	}
	wiring, err := newWiring()
	if err != nil {
		return nil, errors.Join(fmt.Errorf("wire the neighbours: %w", err), scratch.remove())
	}
	return &machine{layers: layers, scratch: scratch, wiring: wiring}, nil
}

func (m *machine) destroy() error {
	err := m.powerOff()
	m.wiring.close()
	return errors.Join(err, m.scratch.remove())
}
