// Package guard is the daemon that keeps the gate in the kernel: at boot, after a flush, and after any edit.
package guard

import (
	"context"
	"errors"
	"log"
	"net"
	"os"
	"runtime/debug"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"switchgate/internal/gate/enforce"
	"switchgate/internal/gate/policy"
	"switchgate/internal/system/systemd"
	"switchgate/nft"
	"switchgate/ufw"
)

const (
	// iptablesPause gathers a burst of Docker's or UFW's edits into one look at the table.
	iptablesPause = 15 * time.Millisecond
	// reviewPause lets a run that has just ended, or a ufw command, finish before the guard looks at what it left.
	reviewPause = 150 * time.Millisecond
	retryPause  = time.Second
	idlePause   = time.Second
	// gcPercent also sets the heap's floor, which by default is 4 MiB of garbage.
	gcPercent = 50
)

type guard struct {
	conn *nft.Conn
	log  *log.Logger

	// gates is what the records stood for when they were last read, and table and bridges follow from it.
	gates   []policy.Gate
	table   nft.Table
	bridges []ufw.Bridge
	// compiled is false until the records have been read once.
	compiled bool
	// damaged names the stacks that have been reported as closed.
	damaged map[string]bool
	// socketStored means that systemd has a copy of conn.
	socketStored bool

	forwardingDue, reviewDue, retryDue, idleDue <-chan time.Time
	iptablesAuthor                              string
}

// Run guards the host until ctx ends. The ordinary table stays when it returns, and so does the held one while systemd keeps its socket.
func Run(ctx context.Context, logger *log.Logger) (err error) {
	debug.SetGCPercent(gcPercent)
	g := &guard{log: logger}
	if stored := systemd.StoredDescriptor(); stored != nil {
		g.conn, g.socketStored = nft.Adopt(stored), true
	} else if g.conn, err = nft.Dial(); err != nil {
		return err
	}
	defer g.conn.Close()
	// Watching starts first, so that no edit falls between a load and the watch.
	commits, err := g.conn.Watch(ctx)
	if err != nil {
		return err
	}
	// Listening comes before reading the records. A run that finds no guard loads the gate by itself,
	// and a guard that had already read the old records would then put the old gate back.
	_ = os.Remove(enforce.SocketPath)
	listener, err := net.Listen("unix", enforce.SocketPath)
	if err != nil {
		return err
	}
	defer listener.Close()

	g.reload()
	g.syncForwarding(ctx)
	calls := make(chan call)
	go accept(listener, calls)
	go g.watchBridges(ctx)
	_, _ = daemon.SdNotify(false, daemon.SdNotifyReady)
	return g.loop(ctx, commits, calls)
}

func (g *guard) loop(ctx context.Context, commits <-chan nft.Commit, calls <-chan call) error {
	var watchdog <-chan time.Time
	if interval, _ := daemon.SdWatchdogEnabled(false); interval > 0 {
		watchdog = time.Tick(interval / 3)
	}
	g.reviewDue = time.After(reviewPause)
	for {
		select {
		case <-ctx.Done():
			return nil
		case commit, open := <-commits:
			if !open && ctx.Err() == nil {
				return errors.New("the kernel stopped reporting nftables changes")
			}
			g.react(commit)
		case c := <-calls:
			g.answer(ctx, c)
		case <-g.forwardingDue:
			g.syncForwarding(ctx)
		case <-g.reviewDue:
			g.reload()
			g.review(ctx)
		case <-g.retryDue:
			g.reload()
			g.syncForwarding(ctx)
		case <-g.idleDue:
			debug.FreeOSMemory()
		case <-watchdog:
			_, _ = daemon.SdNotify(false, daemon.SdNotifyWatchdog)
		}
	}
}

func (g *guard) react(commit nft.Commit) {
	if commit.Overrun || commit.Gate {
		g.repair(commit)
	}
	if commit.Overrun || commit.Iptables {
		g.iptablesAuthor, g.reviewDue = commit.Author(), time.After(reviewPause)
		if g.forwardingDue == nil {
			g.forwardingDue = time.After(iptablesPause)
		}
	}
}

func (g *guard) syncForwarding(ctx context.Context) {
	g.forwardingDue = nil
	if !g.compiled {
		return // The next load tries again.
	}
	changed, err := ufw.SyncForwarding(ctx, g.bridges)
	if err != nil {
		g.log.Printf("could not put UFW in charge of the bridges: %v", err)
		g.retryDue = time.After(retryPause)
	} else if changed && g.iptablesAuthor != "" {
		g.log.Printf("rewrote the FORWARD jump to UFW after a change by %s", g.iptablesAuthor)
	}
}
