package compose

import (
	"slices"
	"strings"
)

func unknownKeyFix(key string, known []string) string {
	slices.Sort(known)
	if i := slices.IndexFunc(known, func(name string) bool { return nearly(key, name) }); i >= 0 {
		return "Did you mean `" + known[i] + "`?"
	}
	return "Remove the key, or check its spelling and indentation."
}

// nearly reports whether a and b differ only in case and in one stretch of at most two characters.
func nearly(a, b string) bool {
	a, b = strings.ToLower(a), strings.ToLower(b)
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	for a != "" && b != "" && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	return len(a) <= 2 && len(b) <= 2
}
