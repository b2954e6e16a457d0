package nft

import (
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/google/nftables/userdata"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// Tables lists the names of our tables in the kernel.
func (c *Conn) Tables() (names []string, err error) {
	err = c.exchange(func() error {
		tables, err := c.library.ListTablesOfFamily(nftables.TableFamilyINet)
		for _, table := range tables {
			if _, ours := StackOf(table.Name); ours {
				names = append(names, table.Name)
			}
		}
		return err
	})
	return names, err
}

// Read returns a table as the kernel has it, or nil if there is none.
func (c *Conn) Read(name string) (*Table, error) {
	table := &Table{Name: name}
	var err error
	// A table that changes between our dumps can lose a set midway.
	for range 3 {
		*table = Table{Name: name}
		if err = c.exchange(func() error { return c.readFlags(table) }); errors.Is(err, unix.ENOENT) {
			return nil, nil
		} else if err != nil {
			break
		}
		if err = c.exchange(func() error { return errors.Join(c.readChains(table), c.readRules(table), c.readSets(table)) }); err == nil {
			return table, nil
		}
	}
	return nil, fmt.Errorf("read nft table %s: %w", name, err)
}

func (c *Conn) readFlags(t *Table) error {
	answers, err := c.socket.Execute(message(unix.NFT_MSG_GETTABLE, 0, tableAttribute(t.Name)))
	for _, answer := range answers {
		for kind, value := range attributes(answer.Data[4:]) {
			if kind == unix.NFTA_TABLE_FLAGS {
				flags := binary.BigEndian.Uint32(value)
				t.held, t.flags = flags&ownerFlag != 0, flags&^ownerFlag
			}
		}
	}
	return err
}

func (c *Conn) readChains(t *Table) error {
	chains, err := c.library.ListChainsOfTableFamily(nftables.TableFamilyINet)
	for _, live := range chains {
		if live.Table.Name != t.Name {
			continue
		}
		read := chain{name: live.Name}
		if live.Hooknum != nil && live.Priority != nil {
			read.hook = attach(live.Hooknum, *live.Priority)
			// A chain of another type sees only some packets, which is as wrong as another policy.
			read.hook.drops = live.Type != nftables.ChainTypeFilter || live.Policy == nil || *live.Policy != nftables.ChainPolicyAccept
		}
		t.chains = append(t.chains, read)
	}
	return err
}

// readRules decodes rules itself, as the library skips expressions that it does not know and an edit could hide in one.
func (c *Conn) readRules(t *Table) error {
	answers, err := c.socket.Execute(message(unix.NFT_MSG_GETRULE, netlink.Dump, tableAttribute(t.Name)))
	for _, answer := range answers {
		var read rule
		var chainName string
		for kind, value := range attributes(answer.Data[4:]) {
			switch kind {
			case unix.NFTA_RULE_CHAIN:
				chainName = text(value)
			case unix.NFTA_RULE_USERDATA:
				read.comment, _ = userdata.GetString(value, userdata.TypeComment)
			case unix.NFTA_RULE_EXPRESSIONS:
				for _, element := range attributes(value) {
					read.exprs = append(read.exprs, decodeExpression(element))
				}
			}
		}
		if i := slices.IndexFunc(t.chains, func(ch chain) bool { return ch.name == chainName }); i >= 0 {
			t.chains[i].rules = append(t.chains[i].rules, read)
		}
	}
	return err
}

// decodeExpression returns nil for anything that the gate does not use.
func decodeExpression(element []byte) expr.Any {
	var decoded expr.Any
	for kind, value := range attributes(element) {
		if kind == unix.NFTA_EXPR_NAME {
			decoded = emptyExpression(text(value))
		} else if kind == unix.NFTA_EXPR_DATA && decoded != nil && expr.Unmarshal(unix.NFPROTO_INET, value, decoded) != nil {
			return nil
		}
	}
	return decoded
}

func emptyExpression(name string) expr.Any {
	switch name {
	case "bitwise":
		return &expr.Bitwise{}
	case "cmp":
		return &expr.Cmp{}
	case "counter":
		return &expr.Counter{}
	case "ct":
		return &expr.Ct{}
	case "fib":
		return &expr.Fib{}
	case "immediate":
		return &expr.Verdict{}
	case "lookup":
		return &expr.Lookup{}
	case "meta":
		return &expr.Meta{}
	case "payload":
		return &expr.Payload{}
	case "range":
		return &expr.Range{}
	}
	return nil
}

func (c *Conn) readSets(t *Table) error {
	answers, err := c.socket.Execute(message(unix.NFT_MSG_GETSET, netlink.Dump, tableAttribute(t.Name)))
	if err != nil {
		return err
	}
	for _, answer := range answers {
		var read set
		var flags uint32
		for kind, value := range attributes(answer.Data[4:]) {
			switch kind {
			case unix.NFTA_SET_NAME:
				read.name = text(value)
			case unix.NFTA_SET_KEY_LEN:
				read.key.Bytes = binary.BigEndian.Uint32(value)
			case unix.NFTA_SET_FLAGS:
				flags = binary.BigEndian.Uint32(value)
			}
		}
		if flags&unix.NFT_SET_ANONYMOUS != 0 {
			continue // it lives and dies with its rule
		}
		if read.intervals = flags == unix.NFT_SET_INTERVAL; read.intervals || flags == 0 {
			read.bounds, err = c.readBounds(&nftables.Set{Table: t.handle(), Name: read.name})
			if err != nil && t.held && strings.Contains(err.Error(), unix.EPERM.Error()) { // the library keeps only the text
				return errors.New("this kernel shows the sets of an owned table to its owner alone; install a kernel update from March 2023 or later (5.15.100)")
			} else if err != nil {
				return err
			}
		}
		t.sets = append(t.sets, read)
	}
	return nil
}

func (c *Conn) readBounds(s *nftables.Set) ([]bound, error) {
	elements, err := c.library.GetSetElements(s)
	bounds := make([]bound, len(elements))
	for i, element := range elements {
		bounds[i] = bound{string(element.Key), element.IntervalEnd}
	}
	slices.SortFunc(bounds, bound.compare)
	return bounds, err
}

func attributes(encoded []byte) iter.Seq2[uint16, []byte] {
	return func(yield func(uint16, []byte) bool) {
		decoder, err := netlink.NewAttributeDecoder(encoded)
		for err == nil && decoder.Next() {
			if !yield(decoder.Type(), decoder.Bytes()) {
				return
			}
		}
	}
}

func text(value []byte) string { return strings.TrimRight(string(value), "\x00") }
