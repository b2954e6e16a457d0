package e2e

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strconv"
	"strings"
	"testing"
	"time"

	"switchgate/e2e/harness"
	"switchgate/internal/testhost"
)

const (
	sinkPublished = "100.64.0.10:9000"
	sinkCompose   = `name: traffic
services:
  sink:
    image: busybox:local
    command: sleep 1000d
    init: true
    ports: ["` + sinkPublished + `:9000"]
    x-switchgate: {allow: [{port: 9000, from: [%s]}]}
`
	// Many short rounds, because other work on the machine then spoils few of them.
	trafficRounds, trafficSlice = 301, 10 * time.Millisecond
	trafficGoal                 = 3 // per cent
)

// trafficPath is the way from the proxy through a published port into a container.
type trafficPath struct {
	name                   string
	server                 *harness.Server
	gated                  bool
	proxy                  *testhost.Network
	listener               net.Listener
	connections, megabytes []float64 // a second, in each round
}

// BenchmarkTraffic drives both ends from one thread, and no program does any work. So nearly all
// the time is the kernel's, and the gate's share is as large as it can be.
func BenchmarkTraffic(b *testing.B) {
	b.ReportMetric(0, "ns/op")
	paths := []*trafficPath{
		newTrafficPath(b, "no gate", 0),
		newTrafficPath(b, "no gate again (the noise)", 0),
		newTrafficPath(b, "1 source", 1),
		newTrafficPath(b, "10000 sources", 10000),
	}
	measureInTurns(b, paths)

	rows := [][]string{{"gate", "connections/s", "cost", "MB/s", "cost"}}
	for _, p := range paths {
		rows = append(rows, []string{
			p.name,
			fmt.Sprintf("%.0f", medianOf(p.connections)), p.cost(p.connections, paths[0].connections),
			fmt.Sprintf("%.0f", medianOf(p.megabytes)), p.cost(p.megabytes, paths[0].megabytes),
		})
	}
	printBenchTable(rows)
}

// BenchmarkManyStacks sends to a container that no stack gates, since every packet on the host passes the gate's hooks.
func BenchmarkManyStacks(b *testing.B) {
	b.ReportMetric(0, "ns/op")
	var paths []*trafficPath
	for _, stacks := range []int{1, 1, 50} {
		p := newTrafficPath(b, strconv.Itoa(stacks), 0)
		for i := range stacks {
			stack := smallStack(b, p.server, fmt.Sprintf("stack%d", i), 7000+i, proxyOnly, "")
			stack.must("install-web-gate")
		}
		settleSystemd(p.server)
		awaitIdleGuard(b, p.server)
		paths = append(paths, p)
	}
	measureInTurns(b, paths)

	rows := [][]string{{"gated stacks", "connections/s", "of the first", "MB/s", "of the first"}}
	for _, p := range paths {
		rows = append(rows, []string{
			p.name,
			fmt.Sprintf("%.0f", medianOf(p.connections)), fmt.Sprintf("%.3f", medianRatio(p.connections, paths[0].connections)),
			fmt.Sprintf("%.0f", medianOf(p.megabytes)), fmt.Sprintf("%.3f", medianRatio(p.megabytes, paths[0].megabytes)),
		})
	}
	printBenchTable(rows)
}

func measureInTurns(b *testing.B, paths []*trafficPath) {
	for range trafficRounds {
		for _, i := range rand.Perm(len(paths)) {
			if err := paths[i].proxy.Do(paths[i].measure); err != nil {
				b.Fatalf("%s: %v", paths[i].name, err)
			}
		}
	}
}

// medianRatio compares each round with the same round of another path.
func medianRatio(rates, base []float64) float64 {
	var ratios []float64
	for round, rate := range rates {
		ratios = append(ratios, rate/base[round])
	}
	return medianOf(ratios)
}

func newTrafficPath(b *testing.B, name string, sources int) *trafficPath {
	s := harness.UpEmpty(b)
	p := &trafficPath{name: name, server: s, gated: sources > 0, proxy: s.From(testhost.Proxy)}
	peers := append(scatteredPeers(max(sources-1, 0)), "100.64.0.20")
	s.WriteFile(harness.StackDir+"/compose.yaml", fmt.Sprintf(sinkCompose, strings.Join(peers, ", ")), 0o644)
	if p.gated {
		s.MustSwitchgate("install-web-gate")
		s.MustSwitchgate("install-systemd")
	} else {
		s.Compose("up", "--detach")
	}

	var err error
	if p.listener, err = s.FromContainer("traffic-sink-1").Listen("0.0.0.0:9000"); err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { p.listener.Close() })
	stranger, err := s.From(testhost.Stranger).Dial("tcp", sinkPublished, time.Second)
	if shutOut := err != nil; shutOut != p.gated {
		b.Fatalf("%s: the stranger is shut out: %t", name, shutOut)
	} else if !shutOut {
		defer stranger.Close()
		if accepted, err := p.listener.Accept(); err == nil {
			accepted.Close()
		}
	}
	return p
}

// measure runs one round, in the proxy's network.
func (p *trafficPath) measure() error {
	connections, err := timesPerSecond(func() error { return p.connected(func(_, _ net.Conn) error { return nil }) })
	if err != nil {
		return err
	}
	p.connections = append(p.connections, connections)

	block := make([]byte, 32<<10) // fits a new socket's buffers, so the write never waits for the read
	return p.connected(func(client, server net.Conn) error {
		blocks, err := timesPerSecond(func() error {
			if _, err := client.Write(block); err != nil {
				return err
			}
			_, err := io.ReadFull(server, block)
			return err
		})
		p.megabytes = append(p.megabytes, blocks*float64(len(block))/1e6)
		return err
	})
}

func (p *trafficPath) connected(use func(client, server net.Conn) error) error {
	client, err := net.DialTimeout("tcp", sinkPublished, 5*time.Second)
	if err != nil {
		return err
	}
	server, err := p.listener.Accept()
	if err != nil {
		return errors.Join(err, client.Close())
	}
	// Close with a reset: sockets in TIME_WAIT would use up the source ports.
	return errors.Join(use(client, server), client.(*net.TCPConn).SetLinger(0), client.Close(), server.Close())
}

// cost is the median loss against the same round with no gate.
func (p *trafficPath) cost(rates, ungated []float64) string {
	loss := 100 * (1 - medianRatio(rates, ungated))
	if !p.gated {
		return fmt.Sprintf("%.1f%%", loss)
	}
	return fmt.Sprintf("%.1f%% (under %d%%: %s)", loss, trafficGoal, metOrMissed(loss < trafficGoal))
}

func timesPerSecond(work func() error) (float64, error) {
	began, count := time.Now(), 0
	for ; count == 0 || time.Since(began) < trafficSlice; count++ {
		if err := work(); err != nil {
			return 0, err
		}
	}
	return float64(count) / time.Since(began).Seconds(), nil
}
