package guard

import (
	"context"
	"errors"
	"log"
	"net"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"switchgate/nft"
)

const (
	// iptablesPause gathers a burst of Docker's or UFW's edits into one look at the table.
	iptablesPause = 15 * time.Millisecond
	retryPause    = time.Second
	idlePause     = time.Second
	// gcPercent also sets the heap's floor, which by default is 4 MiB of garbage.
	gcPercent = 50
)

type guard struct {
	Enforcer
	log *log.Logger
	// owners holds, for each stack, the connection whose gate is enforced in place of the stored one.
	owners map[string]net.Conn

	forwardingDue, retryDue, idleDue <-chan time.Time
	iptablesAuthor                   string
}

// Run guards the host until ctx ends. The ordinary tables stay when it returns.
func Run(ctx context.Context, logger *log.Logger) error {
	debug.SetGCPercent(gcPercent)
	conn, err := nft.Dial()
	if err != nil {
		return err
	}
	defer conn.Close()
	// Watching starts first, so that no edit falls between a load and the watch.
	commits, err := conn.Watch(ctx)
	if err != nil {
		return err
	}
	// Listening comes before reading the state. An installer that finds no guard commits by itself,
	// and a guard that had already read the old generation would then put that back.
	_ = os.Remove(socketPath)
	listener, err := net.Listen("unix", socketPath)
	if err != nil {
		return err
	}
	defer listener.Close()

	g := &guard{Conn: conn, holds: true, log: logger, owners: map[string]net.Conn{}}
	if err := g.LoadStored(g.reportClosed); err != nil {
		logger.Printf("no gate could be loaded for %v", err)
		g.retryDue = time.After(retryPause)
	}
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
	g.idleDue = time.After(idlePause)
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
			g.idleDue = time.After(idlePause)
		case <-g.forwardingDue:
			g.forwardingDue = nil
			g.syncForwarding(ctx)
		case <-g.retryDue:
			g.retryDue = nil
			g.react(nft.Commit{Overrun: true})
		case <-g.idleDue:
			debug.FreeOSMemory()
		case <-watchdog:
			_, _ = daemon.SdNotify(false, daemon.SdNotifyWatchdog)
		}
	}
}

func (g *guard) react(commit nft.Commit) {
	for _, stack := range g.stacks() {
		if commit.Overrun || slices.Contains(commit.Stacks, stack) {
			g.repair(stack, commit)
		}
	}
	if commit.Overrun || commit.Iptables {
		g.iptablesAuthor = commit.Author()
		if g.forwardingDue == nil {
			g.forwardingDue = time.After(iptablesPause)
		}
	}
}

func (g *guard) repair(stack string, commit nft.Commit) {
	// Nobody else can edit the held table, so only a retry has to read it.
	drift, err := g.load(stack, commit.Overrun)
	if author := commit.Author(); err != nil {
		g.log.Printf("could not repair the gate of %s after a change by %s: %v", stack, author, err)
		g.retryDue = time.After(retryPause)
	} else if len(drift) > 0 {
		g.log.Printf("repaired the gate of %s after a change by %s: %s", stack, author, strings.Join(drift, "; "))
	}
	g.idleDue = time.After(idlePause)
}

func (g *guard) syncForwarding(ctx context.Context) {
	changed, err := g.Forwarding(ctx)
	if err != nil {
		g.log.Printf("could not put UFW in charge of the bridges: %v", err)
		g.retryDue = time.After(retryPause)
	} else if changed && g.iptablesAuthor != "" {
		g.log.Printf("rewrote the FORWARD jump to UFW after a change by %s", g.iptablesAuthor)
	}
}

func (g *guard) reportClosed(stack string, damage error) {
	g.log.Printf("%s is closed to everyone, because %v. To recover, run `sudo install-web-gate --force` in its folder.", stack, damage)
}
