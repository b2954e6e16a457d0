package rule

import (
	"strconv"
	"strings"
	"unicode"
)

// Withheld stands in for a name that may be a piece of a secret.
const Withheld = "(name withheld)"

const maxEcho = 120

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

// Echo makes text that we did not write fit for output: userinfo masked,
// control characters escaped, and at most 120 characters.
func Echo(text string) string {
	escaped := []rune(Escape(maskUserinfo(text)))
	if len(escaped) > maxEcho {
		return string(escaped[:maxEcho-1]) + "…"
	}
	return string(escaped)
}

// Escape spells out every character that a terminal would act on or hide.
func Escape(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}

// maskUserinfo masks up to the last @ of a word, so a slash or @ in a password hides nothing from it.
func maskUserinfo(text string) string {
	words := strings.Split(text, " ")
	for i, word := range words {
		at := strings.LastIndexByte(word, '@')
		if at < 0 || !strings.Contains(word[:at], ":") {
			continue
		}
		keep := 0
		if scheme := strings.Index(word[:at], ":/"); scheme >= 0 {
			keep = at - len(strings.TrimLeft(word[scheme+1:at], "/"))
		}
		words[i] = word[:keep] + "***" + word[at:]
	}
	return strings.Join(words, " ")
}

// Shell quotes a path for a command that a fix tells the user to run.
func Shell(path string) string {
	if !strings.ContainsFunc(path, func(r rune) bool { return !isAlphanumeric(r) && !isSeparator(r) && r != '/' }) {
		return path
	}
	return "'" + strings.ReplaceAll(Escape(path), "'", `'\''`) + "'"
}
