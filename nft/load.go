package nft

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/binaryutil"
	"github.com/google/nftables/userdata"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

const (
	ownerFlag = 0x2
	// The library truncates an element list past 64 KiB without a word.
	elementsPerMessage = 1000
)

// Load makes the kernel's tables equal the given ones, in one transaction, and reads them back.
// It returns what was different, which is nothing if no table had to be written.
func (c *Conn) Load(tables ...Table) (drift []string, err error) {
	var stale []replacement
	for _, want := range tables {
		live, err := c.Read(want.Name)
		if err != nil {
			return nil, err
		}
		difference := want.Difference(live)
		if difference == "" {
			continue
		}
		drift = append(drift, difference)
		if want.held && (live == nil || !live.held) {
			if err := c.hold(want.Name, live != nil); err != nil {
				return drift, fmt.Errorf("create nft table %s: %w", want.Name, err)
			}
			live = &Table{Name: want.Name, held: true}
		}
		stale = append(stale, replacement{want, live})
	}
	if len(stale) == 0 {
		return nil, nil
	}
	// In place, base chains stay hooked throughout. Only a table that someone has rebuilt needs more.
	if err := c.commit(stale, true); err != nil {
		if err := c.commit(stale, false); err != nil {
			return drift, fmt.Errorf("load nft table %s: %w", stale[0].want.Name, err)
		}
	}
	for _, replaced := range stale {
		if err := c.Verify(replaced.want); err != nil {
			return drift, err
		}
	}
	return drift, nil
}

// Remove deletes those of a stack's tables that exist.
func (c *Conn) Remove(stack string) error {
	names, err := c.Tables()
	if err != nil {
		return err
	}
	for _, name := range names {
		if owner, _ := StackOf(name); owner == stack {
			c.library.DelTable(Table{Name: name}.handle())
		}
	}
	if err := c.exchange(c.library.Flush); err != nil {
		return fmt.Errorf("delete nft table %s: %w", TableName(stack), err)
	}
	return nil
}

type replacement struct {
	want Table
	live *Table
}

func (c *Conn) commit(replacements []replacement, inPlace bool) error {
	for _, r := range replacements {
		table := r.want.handle()
		if !r.want.held {
			if !inPlace {
				if r.live != nil {
					c.library.DelTable(table)
				}
				r.live = nil
			}
			c.library.AddTable(table)
		}
		kept := c.queueClearing(r)
		if err := c.queueContents(r.want, kept); err != nil {
			return err
		}
	}
	return c.exchange(c.library.Flush)
}

// queueClearing empties the live table, and returns the chains and sets that stay because they are already right.
func (c *Conn) queueClearing(r replacement) (kept Table) {
	if r.live == nil {
		return kept
	}
	table := r.want.handle()
	c.library.FlushTable(table)
	for _, live := range r.live.sets {
		if slices.ContainsFunc(r.want.sets, func(want set) bool { return want.name == live.name && want.equal(live) }) {
			kept.sets = append(kept.sets, live)
		} else {
			c.library.DelSet(&nftables.Set{Table: table, Name: live.name})
		}
	}
	for _, live := range r.live.chains {
		if want, ok := r.want.chain(live.name); ok && want.hook == live.hook {
			kept.chains = append(kept.chains, live)
		} else {
			c.library.DelChain(&nftables.Chain{Table: table, Name: live.name})
		}
	}
	return kept
}

func (c *Conn) queueContents(t, kept Table) error {
	table := t.handle()
	for _, s := range t.sets {
		if slices.ContainsFunc(kept.sets, func(k set) bool { return k.name == s.name }) {
			continue
		}
		if err := c.queueSet(table, s); err != nil {
			return err
		}
	}
	for _, ch := range t.chains {
		if _, exists := kept.chain(ch.name); exists {
			continue
		}
		created := &nftables.Chain{Table: table, Name: ch.name}
		if ch.hook.attached {
			created.Type, created.Hooknum, created.Priority = nftables.ChainTypeFilter, &ch.hook.number, &ch.hook.priority
		}
		c.library.AddChain(created)
	}
	for _, ch := range t.chains {
		for _, r := range ch.rules {
			c.library.AddRule(r.encode(table, ch.name))
		}
	}
	return nil
}

func (r rule) encode(table *nftables.Table, chain string) *nftables.Rule {
	encoded := &nftables.Rule{Table: table, Chain: &nftables.Chain{Name: chain}, Exprs: r.exprs}
	if r.comment != "" {
		encoded.UserData = userdata.AppendString(nil, userdata.TypeComment, r.comment)
	}
	return encoded
}

func (c *Conn) queueSet(table *nftables.Table, s set) error {
	created := &nftables.Set{Table: table, Name: s.name, KeyType: s.key, KeyByteOrder: binaryutil.BigEndian, Interval: s.intervals}
	if !s.intervals {
		// With a size the kernel picks a table that never resizes, which is faster and reads back the same every time.
		created.Size = uint32(2 * len(s.bounds))
	}
	if err := c.library.AddSet(created, nil); err != nil {
		return err
	}
	for bounds := range slices.Chunk(s.bounds, elementsPerMessage) {
		elements := make([]nftables.SetElement, len(bounds))
		for i, b := range bounds {
			elements[i] = nftables.SetElement{Key: []byte(b.key), IntervalEnd: b.end}
		}
		if err := c.library.SetAddElements(created, elements); err != nil {
			return err
		}
	}
	return nil
}

// hold creates an empty table that this socket owns. The library cannot set table flags.
func (c *Conn) hold(name string, replace bool) error {
	marker := func(kind netlink.HeaderType) netlink.Message {
		return netlink.Message{
			Header: netlink.Header{Type: kind, Flags: netlink.Request},
			Data:   []byte{unix.AF_UNSPEC, unix.NFNETLINK_V0, 0, unix.NFNL_SUBSYS_NFTABLES},
		}
	}
	batch := []netlink.Message{marker(unix.NFNL_MSG_BATCH_BEGIN)}
	if replace {
		batch = append(batch, message(unix.NFT_MSG_DELTABLE, 0, tableAttribute(name)))
	}
	flags := netlink.Attribute{Type: unix.NFTA_TABLE_FLAGS, Data: binary.BigEndian.AppendUint32(nil, ownerFlag)}
	batch = append(batch, message(unix.NFT_MSG_NEWTABLE, netlink.Create|netlink.Acknowledge, tableAttribute(name), flags), marker(unix.NFNL_MSG_BATCH_END))
	return c.exchange(func() error {
		if _, err := c.socket.SendMessages(batch); err != nil {
			return err
		}
		_, err := c.socket.Receive()
		return err
	})
}
