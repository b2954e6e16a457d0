package inputfile

import "bytes"

// Unreadable says why data is not the UTF-8 text that Compose expects, on which line, and how to mend it.
// It returns an empty cause for text.
func Unreadable(data []byte) (cause string, line int, fix string) {
	nul := bytes.IndexByte(data, 0)
	switch {
	case IsUTF16(data) || nul == 0 || nul == 1:
		return "is saved as UTF-16, which Compose cannot read", 1, "Save it as UTF-8, for example with `iconv -f UTF-16 -t UTF-8`."
	case nul >= 0:
		return "holds a NUL byte", LineAt(data, nul), "Remove the byte, or name the right file."
	}
	return "", 0, ""
}

// IsUTF16 reports whether data starts with a UTF-16 byte-order mark.
func IsUTF16(data []byte) bool {
	return bytes.HasPrefix(data, []byte{0xff, 0xfe}) || bytes.HasPrefix(data, []byte{0xfe, 0xff})
}

// LineAt returns the line that holds the byte at offset.
func LineAt(data []byte, offset int) int { return 1 + bytes.Count(data[:offset], []byte("\n")) }
