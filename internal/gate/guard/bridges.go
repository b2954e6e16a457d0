package guard

import (
	"context"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// watchBridges has the recovery unit ask Docker about each network that gets its first container.
// Plain `docker compose up` may have made it for one of our stacks, under a name that Docker chose.
func (g *guard) watchBridges(ctx context.Context) {
	// A subscription ends when its buffer overruns.
	for ctx.Err() == nil {
		updates := make(chan netlink.LinkUpdate)
		if err := netlink.LinkSubscribe(updates, ctx.Done()); err != nil {
			g.log.Printf("cannot watch for new bridges: %v", err)
			return
		}
		carrying := map[int32]bool{}
		for update := range updates {
			if update.Type() != "bridge" || !strings.HasPrefix(update.Attrs().Name, "br-") {
				continue
			}
			if update.Flags&unix.IFF_LOWER_UP == 0 || update.Header.Type == unix.RTM_DELLINK {
				delete(carrying, update.Index)
			} else if !carrying[update.Index] {
				carrying[update.Index] = true
				go g.startRecovery(ctx, "a new bridge is up")
			}
		}
	}
}
