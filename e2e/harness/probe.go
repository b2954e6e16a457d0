package harness

import (
	"errors"
	"net/netip"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"switchgate/internal/testhost"
)

// probePatience is shorter than TCP's first retransmission, so each attempt is one SYN, and
// tests the moment at which it was sent.
const probePatience = 200 * time.Millisecond

// Probe opens TCP connections at a steady rate, and counts the handshakes that complete.
type Probe struct {
	attempts, connected atomic.Int64
	stopping            atomic.Bool
	finish              func()
}

// Tally is a probe's counts.
type Tally struct{ Attempts, Connected int }

// Probe starts probing address, perSecond times a second, until Stop or the end of the test.
// From a neighbour, it goes on through a reboot of the server.
func (s *Server) Probe(from *testhost.Network, address string, perSecond int) *Probe {
	s.t.Helper()
	target, err := netip.ParseAddrPort(address)
	s.check("probe", err)

	p := new(Probe)
	ended := make(chan error, 1)
	go func() { ended <- from.Do(func() error { return p.run(target, time.Second/time.Duration(perSecond)) }) }()
	p.finish = sync.OnceFunc(func() {
		p.stopping.Store(true)
		if err := <-ended; err != nil {
			s.t.Errorf("the probe of %s broke, so its count proves nothing: %v", address, err)
		}
	})
	s.t.Cleanup(p.finish)
	s.Eventually("the probe has started", func() bool { return p.attempts.Load() > 0 })
	return p
}

// Tally returns the counts so far.
func (p *Probe) Tally() Tally {
	return Tally{Connected: int(p.connected.Load()), Attempts: int(p.attempts.Load())}
}

// Stop waits for the attempts under way, and returns the final counts.
func (p *Probe) Stop() Tally {
	p.finish()
	return p.Tally()
}

// attempt is a non-blocking socket whose handshake has begun.
type attempt struct {
	socket int
	began  time.Time
}

// run needs one thread at any rate, where a blocking dial would need one for each dropped SYN.
func (p *Probe) run(target netip.AddrPort, interval time.Duration) error {
	var pending []attempt
	for next := time.Now(); !p.stopping.Load() || len(pending) > 0; next = next.Add(interval) {
		time.Sleep(time.Until(next))
		if !p.stopping.Load() {
			socket, err := beginHandshake(target)
			if err != nil {
				p.settle(pending, 0)
				return err
			}
			p.attempts.Add(1)
			pending = append(pending, attempt{socket, time.Now()})
		}
		pending = p.settle(pending, probePatience)
	}
	return nil
}

// settle counts and closes the attempts that connected, and closes those older than patience.
func (p *Probe) settle(pending []attempt, patience time.Duration) []attempt {
	if len(pending) == 0 {
		return nil
	}
	newest := pending[len(pending)-1]
	return slices.DeleteFunc(pending, func(a attempt) bool {
		// A dropped SYN is looked at twice, not at every tick: when just sent, and when it expires.
		expired := time.Since(a.began) >= patience
		if !expired && a != newest {
			return false
		}
		connected := handshakeCompleted(a.socket)
		if connected {
			p.connected.Add(1)
		}
		if connected || expired {
			_ = unix.Close(a.socket)
		}
		return connected || expired
	})
}

func beginHandshake(target netip.AddrPort) (int, error) {
	family, address := unix.AF_INET6, unix.Sockaddr(&unix.SockaddrInet6{Port: int(target.Port()), Addr: target.Addr().As16()})
	if target.Addr().Is4() {
		family, address = unix.AF_INET, &unix.SockaddrInet4{Port: int(target.Port()), Addr: target.Addr().As4()}
	}
	socket, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, os.NewSyscallError("socket", err)
	}
	// Close with a reset: sockets in TIME_WAIT would use up the source ports.
	err = unix.SetsockoptLinger(socket, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
	if err == nil {
		err = unix.Connect(socket, address)
	}
	// Any other error, such as a missing route, means that no SYN was sent.
	if err != nil && !errors.Is(err, unix.EINPROGRESS) {
		return 0, errors.Join(os.NewSyscallError("connect", err), unix.Close(socket))
	}
	return socket, nil
}

// handshakeCompleted holds for a connection that the server has reset since, too.
func handshakeCompleted(socket int) bool {
	info, err := unix.GetsockoptTCPInfo(socket, unix.IPPROTO_TCP, unix.TCP_INFO)
	return err == nil && info.Bytes_acked > 0 // the SYN counts as one byte
}
