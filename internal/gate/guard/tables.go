package guard

import (
	"errors"
	"reflect"
	"strings"
	"time"

	"switchgate/internal/gate/enforce"
	"switchgate/internal/state"
	"switchgate/internal/system/systemd"
	"switchgate/nft"
	"switchgate/ufw"
)

// socketName is what systemd knows the stored socket by.
const socketName = "nftables"

// load reads the records, and makes both tables the gate that they stand for. It returns how the tables differed.
func (g *guard) load() (drift []string, err error) {
	g.idleDue = time.After(idlePause)
	stacks, err := state.Host.Snapshots()
	if err != nil {
		g.retryDue = time.After(retryPause)
		return nil, err
	}
	gates := state.Gates(stacks)
	// Most loads repair an edit, and compiling a long list of sources again would double the time that it is in force.
	if !g.compiled || !reflect.DeepEqual(gates, g.gates) {
		g.gates, g.table, g.bridges, g.compiled = gates, enforce.Compile(stacks), ufw.Bridges(gates...), true
	}
	drift, err = enforce.Tables(g.conn, g.table, g.table.Held())
	if err != nil {
		g.retryDue = time.After(retryPause)
		return drift, err
	}
	enforce.Loaded(stacks)
	g.reportDamage(stacks)
	// An earlier version's tables go only now, so that no stack is without a gate for a moment.
	return drift, errors.Join(g.conn.RemovePerStackTables(state.Names(stacks)), g.storeSocket(!g.table.Empty()))
}

func (g *guard) reload() {
	if _, err := g.load(); err != nil {
		g.log.Printf("could not load the gate: %v", err)
	}
}

// repair goes by the records and not by the last load, since the change may be a run's own closing.
func (g *guard) repair(commit nft.Commit) {
	drift, err := g.load()
	if err != nil {
		g.log.Printf("could not repair the gate after a change by %s: %v", commit.Author(), err)
	} else if len(drift) > 0 {
		g.log.Printf("repaired the gate after a change by %s: %s", commit.Author(), strings.Join(drift, "; "))
	}
}

// storeSocket leaves the socket with systemd for as long as it holds a table. With none, it would keep the unit loaded after an uninstall.
func (g *guard) storeSocket(wanted bool) (err error) {
	switch {
	case wanted == g.socketStored:
		return nil
	case wanted:
		err = systemd.StoreDescriptor(socketName, g.conn.File())
	default:
		err = systemd.DropDescriptor(socketName)
	}
	if err == nil {
		g.socketStored = wanted
	}
	return err
}

func (g *guard) reportDamage(stacks []state.Snapshot) {
	reported := g.damaged
	g.damaged = map[string]bool{}
	for _, stack := range stacks {
		if stack.Damage == nil || stack.OnTrial() {
			continue
		}
		g.damaged[stack.Name()] = true
		switch {
		case reported[stack.Name()]:
		case stack.FallbackDamage != nil:
			g.log.Printf("no gate could be loaded for %s: %v", stack.Name(), stack.FallbackDamage)
		default:
			g.log.Printf("%s is closed to everyone, because %v. To see what mends it, run: sudo switchgate status", stack.Name(), stack.Damage)
		}
	}
}
