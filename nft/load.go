package nft

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/google/nftables/userdata"
	"golang.org/x/sys/unix"
)

const (
	ownerFlag    = 0x2
	acceptPolicy = 1
	// elementsPerMessage keeps a list within one attribute, even if each element names a chain.
	elementsPerMessage = 250
)

// Load makes the kernel's tables equal the given ones, in one transaction, and reads them back.
// It writes only the chains and sets that differ, so the others keep their counters.
// It returns what was different, which is nothing if no table had to be written.
func (c *Conn) Load(tables ...Table) (drift []string, err error) {
	var written []Table
	var edits, rebuilds [][]byte
	for _, want := range tables {
		live, err := c.Read(want.Name)
		if err != nil {
			return nil, err
		}
		if difference := want.Difference(live); difference != "" {
			drift, written = append(drift, difference), append(written, want)
			edits = append(edits, want.edits(live)...)
			rebuilds = append(rebuilds, want.deletion(live)...)
		}
	}
	if len(written) == 0 {
		return nil, nil
	}
	// In place, base chains stay hooked throughout. Only a table that someone has rebuilt needs more.
	if c.commit(edits) != nil {
		for _, want := range written {
			rebuilds = append(rebuilds, want.edits(nil)...)
		}
		if err := c.commit(rebuilds); err != nil {
			return drift, fmt.Errorf("load nft table %s: %w", written[0].Name, err)
		}
	}
	for _, want := range written {
		if err := c.Verify(want); err != nil {
			return drift, fmt.Errorf("after loading, %w", err)
		}
	}
	return drift, nil
}

// RemovePerStackTables deletes what PerStackTables lists. One that its guard still holds ends with that guard.
func (c *Conn) RemovePerStackTables(stacks []string) error {
	names, err := c.PerStackTables(stacks)
	for _, name := range names {
		if failure := c.commit(Table{Name: name}.deletion(&Table{})); !errors.Is(failure, unix.EPERM) {
			err = errors.Join(err, failure)
		}
	}
	return err
}

func (c *Conn) commit(messages [][]byte) error {
	return c.exchange(transaction(messages), func([]byte) {})
}

func (t Table) deletion(live *Table) [][]byte {
	if live == nil {
		return nil
	}
	return [][]byte{t.message(unix.NFT_MSG_DELTABLE, 0)}
}

func (t Table) message(kind, flags uint16, attributes ...[]byte) []byte {
	return message(kind, flags, tableAttribute(t.Name), slices.Concat(attributes...))
}

// edits returns the messages that turn live, which may be nil, into t.
func (t Table) edits(live *Table) [][]byte {
	if t.Empty() {
		return t.deletion(live)
	}
	var messages [][]byte
	if live == nil || live.held != t.held || live.flags != 0 {
		var flags uint32
		if t.held {
			flags = ownerFlag
		}
		messages = append(t.deletion(live), t.message(unix.NFT_MSG_NEWTABLE, unix.NLM_F_CREATE, numberAttribute(unix.NFTA_TABLE_FLAGS, flags)))
		live = &Table{}
	}
	kept := t.sharedWith(*live)
	return slices.Concat(messages, live.removals(kept), t.elementEdits(*live, kept), t.additions(kept))
}

// elementEdits changes the sets that stay. Unlike a deletion of rules, that does not make the kernel wait for its readers.
func (t Table) elementEdits(live Table, keep kept) [][]byte {
	var messages [][]byte
	for name, want := range t.sets {
		if got := live.sets[name]; keep.sets[name] && !want.equal(got) {
			messages = slices.Concat(messages,
				t.elementMessages(unix.NFT_MSG_DELSETELEM, 0, name, got.without(want)),
				t.elementMessages(unix.NFT_MSG_NEWSETELEM, unix.NLM_F_CREATE, name, want.without(got)))
		}
	}
	return messages
}

// kept names the parts of a live table that are already right.
type kept struct {
	sets, chains map[string]bool
	rules        map[string]bool // by chain
	// tail counts, by chain, the live rules that are kept. They are the last ones of the wanted chain.
	tail map[string]int
}

func (t Table) sharedWith(live Table) kept {
	shared := kept{map[string]bool{}, map[string]bool{}, map[string]bool{}, map[string]int{}}
	for name, got := range live.sets {
		want, wanted := t.sets[name]
		shared.sets[name] = wanted && (want.equal(got) || got.canBecome(want))
	}
	for name, got := range live.chains {
		want, wanted := t.chains[name]
		shared.chains[name] = wanted && want.hook == got.hook
		// Admitting a peer to a closed port only puts rules in front. With nothing deleted, the kernel need not wait for its readers.
		tail := want.rules[max(0, len(want.rules)-len(got.rules)):]
		// The kernel deletes no set that a rule still uses.
		if shared.chains[name] && slices.EqualFunc(tail, got.rules, sameRule) && got.usesOnly(shared.sets) {
			shared.rules[name], shared.tail[name] = true, len(tail)
		}
	}
	return shared
}

func (c chain) usesOnly(sets map[string]bool) bool {
	for _, r := range c.rules {
		for _, e := range r.exprs {
			if lookup, ok := e.(*expr.Lookup); ok && !sets[lookup.SetName] {
				return false
			}
		}
	}
	return true
}

// removals deletes rules, then the sets that they used, and then the chains that either led to.
func (t Table) removals(keep kept) [][]byte {
	var rules, sets, chains [][]byte
	for name := range t.chains {
		if !keep.rules[name] {
			rules = append(rules, t.message(unix.NFT_MSG_DELRULE, 0, textAttribute(unix.NFTA_RULE_CHAIN, name)))
		}
		if !keep.chains[name] {
			chains = append(chains, t.message(unix.NFT_MSG_DELCHAIN, 0, textAttribute(unix.NFTA_CHAIN_NAME, name)))
		}
	}
	for name := range t.sets {
		if !keep.sets[name] {
			sets = append(sets, t.message(unix.NFT_MSG_DELSET, 0, textAttribute(unix.NFTA_SET_NAME, name)))
		}
	}
	return slices.Concat(rules, sets, chains)
}

// additions goes by name, since nft lists a table in the order that it was made.
func (t Table) additions(keep kept) [][]byte {
	var chains, sets, rules [][]byte
	for _, name := range slices.Sorted(maps.Keys(t.chains)) {
		if !keep.chains[name] {
			chains = append(chains, t.chainMessage(name, t.chains[name].hook))
		}
		wanted := t.chains[name].rules
		for _, r := range slices.Backward(wanted[:len(wanted)-keep.tail[name]]) {
			rules = append(rules, t.ruleMessage(name, r))
		}
	}
	for i, name := range slices.Sorted(maps.Keys(t.sets)) {
		if !keep.sets[name] {
			sets = append(sets, t.setMessages(name, uint32(i+1))...)
		}
	}
	return slices.Concat(chains, sets, rules)
}

func (t Table) chainMessage(name string, h hook) []byte {
	fields := [][]byte{textAttribute(unix.NFTA_CHAIN_NAME, name)}
	if h.attached {
		fields = append(fields, textAttribute(unix.NFTA_CHAIN_TYPE, "filter"),
			nested(unix.NFTA_CHAIN_HOOK, numberAttribute(unix.NFTA_HOOK_HOOKNUM, h.number), numberAttribute(unix.NFTA_HOOK_PRIORITY, uint32(h.priority))))
	}
	return t.message(unix.NFT_MSG_NEWCHAIN, unix.NLM_F_CREATE, fields...)
}

// ruleMessage puts a rule at the head of its chain.
func (t Table) ruleMessage(chain string, r rule) []byte {
	var expressions [][]byte
	for _, e := range r.exprs {
		encoded, _ := expr.Marshal(unix.NFPROTO_INET, e) // This fails only past 64 KiB.
		expressions = append(expressions, nested(unix.NFTA_LIST_ELEM, encoded))
	}
	fields := [][]byte{textAttribute(unix.NFTA_RULE_CHAIN, chain), nested(unix.NFTA_RULE_EXPRESSIONS, expressions...)}
	if r.comment != "" {
		fields = append(fields, attribute(unix.NFTA_RULE_USERDATA, userdata.AppendString(nil, userdata.TypeComment, r.comment)))
	}
	return t.message(unix.NFT_MSG_NEWRULE, unix.NLM_F_CREATE, fields...)
}

func (t Table) setMessages(name string, id uint32) [][]byte {
	s := t.sets[name]
	// The nft command needs the key's byte order to print an element.
	const hostOrder, networkOrder = 1, 2
	order := uint32(networkOrder)
	if s.key == nftables.TypeIFName {
		order = hostOrder
	}
	fields := [][]byte{
		textAttribute(unix.NFTA_SET_NAME, name), numberAttribute(unix.NFTA_SET_ID, id), numberAttribute(unix.NFTA_SET_FLAGS, s.flags),
		numberAttribute(unix.NFTA_SET_KEY_TYPE, s.key.GetNFTMagic()), numberAttribute(unix.NFTA_SET_KEY_LEN, s.key.Bytes),
		attribute(unix.NFTA_SET_USERDATA, userdata.AppendUint32(nil, userdata.NFTNL_UDATA_SET_KEYBYTEORDER, order)),
	}
	if s.flags&unix.NFT_SET_MAP != 0 {
		fields = append(fields, numberAttribute(unix.NFTA_SET_DATA_TYPE, unix.NFT_DATA_VERDICT))
	}
	if s.flags&unix.NFT_SET_INTERVAL == 0 {
		// With a size the kernel picks a table that never resizes, which is faster and reads back the same every time.
		fields = append(fields, nested(unix.NFTA_SET_DESC, numberAttribute(unix.NFTA_SET_DESC_SIZE, uint32(2*len(s.elements)))))
	}
	creation := t.message(unix.NFT_MSG_NEWSET, unix.NLM_F_CREATE, fields...)
	return append([][]byte{creation}, t.elementMessages(unix.NFT_MSG_NEWSETELEM, unix.NLM_F_CREATE, name, s.elements)...)
}

func (t Table) elementMessages(kind, flags uint16, name string, elements []element) [][]byte {
	var messages [][]byte
	for part := range slices.Chunk(elements, elementsPerMessage) {
		var list [][]byte
		for _, e := range part {
			list = append(list, e.encode())
		}
		messages = append(messages, t.message(kind, flags,
			textAttribute(unix.NFTA_SET_ELEM_LIST_SET, name), nested(unix.NFTA_SET_ELEM_LIST_ELEMENTS, list...)))
	}
	return messages
}

func (e element) encode() []byte {
	fields := [][]byte{nested(unix.NFTA_SET_ELEM_KEY, attribute(unix.NFTA_DATA_VALUE, []byte(e.key)))}
	if e.end {
		fields = append(fields, numberAttribute(unix.NFTA_SET_ELEM_FLAGS, unix.NFT_SET_ELEM_INTERVAL_END))
	}
	if e.chain != "" {
		fields = append(fields, nested(unix.NFTA_SET_ELEM_DATA, nested(unix.NFTA_DATA_VERDICT,
			numberAttribute(unix.NFTA_VERDICT_CODE, uint32(e.verdict)), textAttribute(unix.NFTA_VERDICT_CHAIN, e.chain))))
	}
	return nested(unix.NFTA_LIST_ELEM, fields...)
}
