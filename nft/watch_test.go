package nft

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/nftables"
)

func TestWatchReportsOthersCommits(t *testing.T) {
	conn, want := dial(t), Render(fullGate())
	commits, err := conn.Watch(t.Context())
	must(t, err)
	next := func() Commit {
		select {
		case commit := <-commits:
			return commit
		case <-time.After(10 * time.Second):
			t.Fatal("no commit was reported")
			return Commit{}
		}
	}
	name, err := os.ReadFile("/proc/self/comm")
	must(t, err)

	load(t, conn, want)
	edit(t, func(c *nftables.Conn) { c.AddTable(&nftables.Table{Family: nftables.TableFamilyIPv4, Name: "filter"}) })
	if commit := next(); !commit.Iptables || commit.Gate {
		t.Errorf("got %+v, want the change to the filter table, and nothing about our own load", commit)
	}
	edit(t, func(c *nftables.Conn) { c.FlushTable(want.handle()) })
	if commit := next(); commit.Iptables || !commit.Gate || commit.Process != strings.TrimSpace(string(name)) || commit.PID == 0 {
		t.Errorf("got %+v, want a change to the gate by %s", commit, name)
	}
}
