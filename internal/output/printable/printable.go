// Package printable makes text from files and users safe to show on a terminal.
package printable

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Limit is the most characters that Masked and Text return.
const Limit = 120

const alphanumerics = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

// Masked makes untrusted text that may hold a URL fit to print: Text, with userinfo and query masked.
// It masks too much rather than too little, since a password may hold slashes, spaces and at signs.
func Masked(text string) string {
	return Text(maskQuery(maskUserinfo(text)))
}

// Text escapes control characters and invalid UTF-8, and cuts the result to Limit characters.
// It masks nothing, so it suits file names.
func Text(text string) string {
	const ellipsis = "..."
	var shown []rune
	for text != "" {
		character, size := utf8.DecodeRuneInString(text)
		if unicode.IsPrint(character) && character != utf8.RuneError {
			shown = append(shown, character)
		} else {
			shown = append(shown, []rune(strings.Trim(strconv.QuoteToASCII(text[:size]), `"`))...)
		}
		if len(shown) > Limit {
			return string(shown[:Limit-len(ellipsis)]) + ellipsis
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
		if word := before[strings.LastIndexAny(before, ` '"`)+1:]; word != "" && strings.Trim(word, alphanumerics+"+.-") == "" {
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

// Path writes a path so that it can be pasted into a shell and cannot steer a terminal.
func Path(path string) string {
	if strings.Trim(path, alphanumerics+"/._-+@:,") == "" {
		return path
	}
	escaped := strconv.Quote(path)
	escaped = escaped[1 : len(escaped)-1]
	if escaped != path {
		return "$'" + strings.ReplaceAll(escaped, "'", `\'`) + "'"
	}
	return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
}
