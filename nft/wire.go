package nft

import (
	"encoding/binary"
	"iter"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// familyHeaderSize is the size of the header that precedes the attributes of every nftables message.
const familyHeaderSize = 4

func frame(kind, flags uint16, payload ...[]byte) []byte {
	body := slices.Concat(payload...)
	header := make([]byte, unix.NLMSG_HDRLEN, unix.NLMSG_HDRLEN+len(body))
	binary.NativeEndian.PutUint32(header, uint32(cap(header)))
	binary.NativeEndian.PutUint16(header[4:], kind)
	binary.NativeEndian.PutUint16(header[6:], unix.NLM_F_REQUEST|flags)
	return append(header, body...)
}

// message builds an nftables request about the inet family.
func message(kind, flags uint16, attributes ...[]byte) []byte {
	return frame(unix.NFNL_SUBSYS_NFTABLES<<8|kind, flags, []byte{unix.NFPROTO_INET, unix.NFNETLINK_V0, 0, 0}, slices.Concat(attributes...))
}

// transaction wraps messages so that the kernel commits all of them or none.
func transaction(messages [][]byte) []byte {
	marker := []byte{unix.AF_UNSPEC, unix.NFNETLINK_V0, 0, unix.NFNL_SUBSYS_NFTABLES}
	return slices.Concat(frame(unix.NFNL_MSG_BATCH_BEGIN, 0, marker), slices.Concat(messages...), frame(unix.NFNL_MSG_BATCH_END, 0, marker))
}

// attribute holds at most 64 KiB, which is why long lists of elements are sent in parts.
func attribute(kind uint16, value []byte) []byte {
	size := unix.NLA_HDRLEN + len(value)
	encoded := make([]byte, aligned(size))
	binary.NativeEndian.PutUint16(encoded, uint16(size))
	binary.NativeEndian.PutUint16(encoded[2:], kind)
	copy(encoded[unix.NLA_HDRLEN:], value)
	return encoded
}

func aligned(size int) int { return (size + unix.NLA_ALIGNTO - 1) &^ (unix.NLA_ALIGNTO - 1) }

func nested(kind uint16, attributes ...[]byte) []byte {
	return attribute(kind|unix.NLA_F_NESTED, slices.Concat(attributes...))
}

func textAttribute(kind uint16, value string) []byte { return attribute(kind, []byte(value+"\x00")) }

func numberAttribute(kind uint16, value uint32) []byte {
	return attribute(kind, binary.BigEndian.AppendUint32(nil, value))
}

// tableAttribute names the table. It has the same number in messages about tables, chains, rules, sets and elements.
func tableAttribute(name string) []byte { return textAttribute(unix.NFTA_TABLE_NAME, name) }

// attributes yields the type and the value of each attribute, without copying.
func attributes(encoded []byte) iter.Seq2[uint16, []byte] {
	return func(yield func(uint16, []byte) bool) {
		for rest := encoded; len(rest) >= unix.NLA_HDRLEN; {
			size := int(binary.NativeEndian.Uint16(rest))
			kind := binary.NativeEndian.Uint16(rest[2:]) &^ (unix.NLA_F_NESTED | unix.NLA_F_NET_BYTEORDER)
			if size < unix.NLA_HDRLEN || size > len(rest) || !yield(kind, rest[unix.NLA_HDRLEN:size]) {
				return
			}
			rest = rest[min(aligned(size), len(rest)):]
		}
	}
}

// find returns the value at the end of a path of nested attributes, or nil.
func find(encoded []byte, path ...uint16) []byte {
	if len(path) == 0 {
		return encoded
	}
	for kind, value := range attributes(encoded) {
		if kind == path[0] {
			return find(value, path[1:]...)
		}
	}
	return nil
}

func text(value []byte) string { return strings.TrimRight(string(value), "\x00") }

// number returns 0 for an attribute that is absent.
func number(value []byte) uint32 {
	if len(value) != 4 {
		return 0
	}
	return binary.BigEndian.Uint32(value)
}
