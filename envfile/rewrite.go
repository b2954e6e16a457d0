package envfile

import (
	"strings"
	"unicode"
)

// Rewrite returns data with the values that replace chooses, and every other byte as it was.
// replace is given each value as written, without its comment, and returns it to leave it alone.
func Rewrite(data []byte, replace func(key, written string) string) []byte {
	text := strings.TrimPrefix(string(data), string(byteOrderMark))
	var out []byte
	copied := 0
	for _, s := range scan(text) {
		if s.bare || s.fault != (fault{}) {
			continue
		}
		written, gap := s.value, ""
		if s.quote() == 0 {
			written, _, _ = strings.Cut(written, " #")
			written = strings.TrimRightFunc(written, unicode.IsSpace)
		}
		if s.padded && strings.HasPrefix(written, "#") {
			written, gap = "", " " // the author meant an empty value and a comment
		}
		if replacement := replace(s.key, written); replacement != written {
			start := len(text) - s.fromEnd
			if written == "" {
				start = len(strings.TrimRight(text[:start], blanks))
			}
			out = append(append(append(out, text[copied:start]...), replacement...), gap...)
			copied = start + len(written)
			if gap != "" {
				copied = len(text) - s.fromEnd
			}
		}
	}
	return append(out, text[copied:]...)
}
