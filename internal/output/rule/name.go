package rule

import (
	"strings"
	"unicode"
)

// Withheld stands in for a name that may be a piece of a secret.
const Withheld = "(name withheld)"

// Name returns a key or attribute name if it is safe to show. A secret that was pasted on a line
// of its own, or that broke over two lines, is read as a key: such a name is withheld.
func Name(name string) string {
	if len(name) > 100 || strings.ContainsFunc(name, func(r rune) bool { return !isAlphanumeric(r) && !isSeparator(r) }) {
		return Withheld
	}
	for word := range strings.FieldsFuncSeq(name, isSeparator) {
		if len(word) > 28 || len(word) > 11 && changesOfKind(word) > len(word)/3 {
			return Withheld
		}
	}
	return name
}

func isSeparator(r rune) bool { return r == '_' || r == '-' || r == '.' }

func isAlphanumeric(r rune) bool {
	return r <= unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r))
}

// changesOfKind counts the steps between capitals, small letters and digits: few in words, many in tokens.
func changesOfKind(word string) int {
	changes := 0
	for i := 1; i < len(word); i++ {
		a, b := rune(word[i-1]), rune(word[i])
		if unicode.IsDigit(a) != unicode.IsDigit(b) || unicode.IsLower(a) && unicode.IsUpper(b) {
			changes++
		}
	}
	return changes
}
