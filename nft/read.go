package nft

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/nftables/expr"
	"github.com/google/nftables/userdata"
	"golang.org/x/sys/unix"
)

// PerStackTables lists the tables that an earlier version made for these stacks, and that the kernel still has.
func (c *Conn) PerStackTables(stacks []string) (names []string, err error) {
	err = again(func() error {
		names = nil
		return c.exchange(message(unix.NFT_MSG_GETTABLE, unix.NLM_F_DUMP), func(fields []byte) {
			name := text(find(fields, unix.NFTA_TABLE_NAME))
			stack, prefixed := strings.CutPrefix(strings.TrimSuffix(name, ".held"), TableName+"-")
			if prefixed && slices.Contains(stacks, stack) {
				names = append(names, name)
			}
		})
	})
	return names, err
}

// Read returns a table as the kernel has it, or nil if there is none.
func (c *Conn) Read(name string) (table *Table, err error) {
	err = again(func() error {
		table = new(newTable(name))
		if err := c.readFlags(table); errors.Is(err, unix.ENOENT) {
			table = nil
			return nil
		} else if err != nil {
			return err
		}
		return errors.Join(c.readChains(table), c.readRules(table), c.readSets(table))
	})
	if err != nil {
		return nil, fmt.Errorf("read nft table %s: %w", name, err)
	}
	return table, nil
}

// again repeats a read that another commit has spoiled. Docker and UFW make theirs in long bursts.
func again(read func() error) (err error) {
	for range 100 {
		err = read()
		if !errors.Is(err, errInterrupted) && !errors.Is(err, unix.ENOENT) {
			break
		}
	}
	return err
}

func (c *Conn) readFlags(t *Table) error {
	return c.exchange(t.message(unix.NFT_MSG_GETTABLE, 0), func(fields []byte) {
		flags := number(find(fields, unix.NFTA_TABLE_FLAGS))
		t.held, t.flags = flags&ownerFlag != 0, flags&^ownerFlag
	})
}

func (c *Conn) readChains(t *Table) error {
	return c.exchange(t.message(unix.NFT_MSG_GETCHAIN, unix.NLM_F_DUMP), func(fields []byte) {
		if text(find(fields, unix.NFTA_CHAIN_TABLE)) != t.Name {
			return
		}
		var read chain
		if attached := find(fields, unix.NFTA_CHAIN_HOOK); attached != nil {
			read.hook = attach(number(find(attached, unix.NFTA_HOOK_HOOKNUM)), int32(number(find(attached, unix.NFTA_HOOK_PRIORITY))))
			// A chain of another type sees only some packets, which is as wrong as another policy.
			read.hook.drops = text(find(fields, unix.NFTA_CHAIN_TYPE)) != "filter" || number(find(fields, unix.NFTA_CHAIN_POLICY)) != acceptPolicy
		}
		t.chains[text(find(fields, unix.NFTA_CHAIN_NAME))] = read
	})
}

// readRules keeps a place for each expression that it does not know, since an edit could hide in one.
func (c *Conn) readRules(t *Table) error {
	return c.exchange(t.message(unix.NFT_MSG_GETRULE, unix.NLM_F_DUMP), func(fields []byte) {
		var read rule
		read.comment, _ = userdata.GetString(find(fields, unix.NFTA_RULE_USERDATA), userdata.TypeComment)
		for _, encoded := range attributes(find(fields, unix.NFTA_RULE_EXPRESSIONS)) {
			read.exprs = append(read.exprs, decodeExpression(encoded))
		}
		t.add(text(find(fields, unix.NFTA_RULE_CHAIN)), read)
	})
}

// decodeExpression returns nil for anything that the gate does not use.
func decodeExpression(encoded []byte) expr.Any {
	decoded := emptyExpression(text(find(encoded, unix.NFTA_EXPR_NAME)))
	if decoded == nil || expr.Unmarshal(unix.NFPROTO_INET, find(encoded, unix.NFTA_EXPR_DATA), decoded) != nil {
		return nil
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
	err := c.exchange(t.message(unix.NFT_MSG_GETSET, unix.NLM_F_DUMP), func(fields []byte) {
		read := set{flags: number(find(fields, unix.NFTA_SET_FLAGS))}
		read.key.Bytes = number(find(fields, unix.NFTA_SET_KEY_LEN))
		read.capacity = int(number(find(fields, unix.NFTA_SET_DESC, unix.NFTA_SET_DESC_SIZE)))
		// An anonymous set lives and dies with its rule.
		if read.flags&unix.NFT_SET_ANONYMOUS == 0 {
			t.sets[text(find(fields, unix.NFTA_SET_NAME))] = read
		}
	})
	for name, read := range t.sets {
		if err != nil {
			break
		}
		read.elements, err = c.readElements(t, name)
		t.sets[name] = read
	}
	if t.held && errors.Is(err, unix.EPERM) {
		return errors.New("this kernel shows the sets of an owned table to its owner alone; install a kernel update from March 2023 or later (5.15.100)")
	}
	return err
}

func (c *Conn) readElements(t *Table, set string) ([]element, error) {
	var elements []element
	err := c.exchange(t.message(unix.NFT_MSG_GETSETELEM, unix.NLM_F_DUMP, textAttribute(unix.NFTA_SET_ELEM_LIST_SET, set)), func(fields []byte) {
		for _, encoded := range attributes(find(fields, unix.NFTA_SET_ELEM_LIST_ELEMENTS)) {
			verdict := find(encoded, unix.NFTA_SET_ELEM_DATA, unix.NFTA_DATA_VERDICT)
			elements = append(elements, element{
				key:     string(find(encoded, unix.NFTA_SET_ELEM_KEY, unix.NFTA_DATA_VALUE)),
				end:     number(find(encoded, unix.NFTA_SET_ELEM_FLAGS))&unix.NFT_SET_ELEM_INTERVAL_END != 0,
				verdict: int32(number(find(verdict, unix.NFTA_VERDICT_CODE))),
				chain:   text(find(verdict, unix.NFTA_VERDICT_CHAIN)),
			})
		}
	})
	slices.SortFunc(elements, element.compare)
	return elements, err
}
