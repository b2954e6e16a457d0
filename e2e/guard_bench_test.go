package e2e

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"

	"switchgate/e2e/harness"
	"switchgate/internal/testhost"
)

// BenchmarkGuardRepair times from the moment that a rule is put first in one of our chains until it no longer is.
func BenchmarkGuardRepair(b *testing.B) {
	gate := &nftables.Chain{Name: "prerouting", Table: &nftables.Table{Family: nftables.TableFamilyINet, Name: "switchgate"}}
	forward := &nftables.Chain{Name: "FORWARD", Table: &nftables.Table{Family: nftables.TableFamilyIPv4, Name: "filter"}}
	for _, test := range []struct {
		chain   *nftables.Chain
		sources int
	}{{gate, 1}, {gate, 9_999}, {forward, 1}} {
		b.Run(fmt.Sprintf("%s/sources=%d", test.chain.Name, test.sources), func(b *testing.B) {
			s := harness.Up(b)
			if test.sources > 1 {
				allowOnWeb(s, scatteredPeers(test.sources))
			}
			s.MustSwitchgate("install-web-gate")
			settleSystemd(s)
			var conn *nftables.Conn
			if err := s.From(testhost.Server).Do(func() (err error) { conn, err = nftables.New(nftables.AsLasting()); return err }); err != nil {
				b.Fatal(err)
			}
			defer func() { _ = conn.CloseLasting() }()

			var repairs []time.Duration
			for range 30 {
				time.Sleep(200 * time.Millisecond) // the guard has finished reading back
				elapsed, err := timeRepair(conn, test.chain)
				if err != nil {
					b.Fatal(err)
				}
				repairs = append(repairs, elapsed)
			}
			awaitIdleGuard(b, s)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(medianOf(repairs).Seconds()*1000, "median-ms")
			b.ReportMetric(slices.Max(repairs).Seconds()*1000, "worst-ms")
			b.ReportMetric(float64(guardFigure(b, s, "status", "VmRSS"))/1024, "resident-MiB")
			b.ReportMetric(float64(guardFigure(b, s, "status", "VmHWM"))/1024, "peak-MiB")
		})
	}
}

func timeRepair(conn *nftables.Conn, chain *nftables.Chain) (time.Duration, error) {
	conn.InsertRule(&nftables.Rule{Table: chain.Table, Chain: chain, Exprs: []expr.Any{&expr.Counter{}}})
	start := time.Now()
	if err := conn.Flush(); err != nil {
		return 0, err
	}
	for time.Since(start) < 10*time.Second {
		// Every rule of ours has more than one expression.
		if rules, err := conn.GetRules(chain.Table, chain); err != nil || len(rules) > 0 && len(rules[0].Exprs) > 1 {
			return time.Since(start), err
		}
		time.Sleep(250 * time.Microsecond)
	}
	return 0, errors.New("the guard did not repair " + chain.Name)
}
