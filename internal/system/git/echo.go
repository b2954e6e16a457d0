package git

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// EchoLimit is the most characters that Echo and Printable return.
const EchoLimit = 120

// Echo makes untrusted text that may hold a URL fit to print: Printable, with userinfo and query masked.
// It masks too much rather than too little, since a password may hold slashes, spaces and at signs.
func Echo(text string) string {
	return Printable(maskQuery(maskUserinfo(text)))
}

// Printable escapes control characters and invalid UTF-8, and cuts the result to EchoLimit characters.
// It masks nothing, so it suits file names.
func Printable(text string) string {
	const ellipsis = "..."
	var shown []rune
	for text != "" {
		character, size := utf8.DecodeRuneInString(text)
		if unicode.IsPrint(character) && character != utf8.RuneError {
			shown = append(shown, character)
		} else {
			shown = append(shown, []rune(strings.Trim(strconv.QuoteToASCII(text[:size]), `"`))...)
		}
		if len(shown) > EchoLimit {
			return string(shown[:EchoLimit-len(ellipsis)]) + ellipsis
		}
		text = text[size:]
	}
	return string(shown)
}

func maskUserinfo(text string) string {
	end := strings.LastIndexByte(text, '@')
	if end < 0 {
		return text
	}
	// Only a scheme shows where userinfo starts. Without one, all before the at sign may be part of it.
	start := 0
	if before, _, found := strings.Cut(text[:end], "://"); found && !strings.Contains(before, "@") {
		if word := before[strings.LastIndexAny(before, ` '"`)+1:]; consistsOf(word, "+.-") {
			start = len(before) + len("://")
		}
	}
	if strings.ContainsAny(text[:end], "?#") {
		return text[:start] + "***" // the at sign may be inside a query, whose rest is no host
	}
	return text[:start] + "***" + text[end:]
}

func maskQuery(text string) string {
	if start := strings.IndexAny(text, "?#") + 1; start > 0 && start < len(text) {
		return text[:start] + "***"
	}
	return text
}

// consistsOf reports whether text is not empty and holds only ASCII letters, digits and punctuation.
func consistsOf(text, punctuation string) bool {
	return text != "" && !strings.ContainsFunc(text, func(c rune) bool {
		alphanumeric := c < utf8.RuneSelf && (unicode.IsLetter(c) || unicode.IsDigit(c))
		return !alphanumeric && !strings.ContainsRune(punctuation, c)
	})
}
