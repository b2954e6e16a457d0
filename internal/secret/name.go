// Package secret tells which settings are secrets, and which of their values are unfit for production.
package secret

import (
	"slices"
	"strings"
	"unicode"
)

// Kind is what a key's name says about its value.
type Kind int

// The kinds of name.
const (
	NotSecret Kind = iota
	Mentions       // it mentions a secret without ending in one, as PASSWORD_DB or TOKEN_TTL do
	Key            // it ends in KEY, which names many things that are no secret
	Token
	Password
)

var (
	passwordEndings = []string{"PASSWORD", "PASSWD", "PASSPHRASE", "SECRET"}
	passwordWords   = []string{"PASS", "PW", "PWD", "PSK", "SALT", "PEPPER", "DBPASS", "ROOTPASS", "ADMINPASS", "REQUIREPASS", "ROOTPW"}
	tokenEndings    = []string{"TOKEN", "APIKEY", "SECRETKEY", "AUTHKEY", "PRIVATEKEY", "ACCESSKEY", "MASTERKEY", "ENCRYPTIONKEY"}
	tokenWords      = []string{"PAT", "CREDENTIAL", "CREDENTIALS"}

	// encodings follow a secret's name without changing what it is.
	encodings = []string{"HASH", "HASHED", "SHA", "BASE", "B", "HEX", "VALUE", "PLAIN", "PLAINTEXT", "BCRYPT", "PEM", "V"}
	// switches start the name of a setting about a secret.
	switches = []string{"ALLOW", "DISABLE", "ENABLE", "HIDE", "REQUIRE", "SHOW", "SKIP", "USE", "MAX", "MIN", "NUM", "PER"}
	// openKeys stand before a KEY or TOKEN that is not confidential.
	openKeys = []string{
		"PUBLIC", "PUB", "PUBLISHABLE", "ANON", "SITE", "SEARCH", "GPG", "CACHE", "SORT", "PARTITION", "PRIMARY", "FOREIGN",
		"ROUTING", "OBJECT", "ID", "NAME", "USERNAME", "EMAIL", "GROUP", "GROUPS", "CLAIM", "ATTRIBUTE", "LABEL",
		"HEADER", "FIELD", "PREFIX", "HOT", "META", "PROJECT", "EOS", "BOS", "PAD", "STOP",
	}
)

// KindOf classifies a key by the words of its name, in any case and with any separators.
func KindOf(key string) Kind {
	words := wordsOf(key)
	for len(words) > 1 && slices.Contains(encodings, words[len(words)-1]) {
		words = words[:len(words)-1]
	}
	if len(words) == 0 || key == "PWD" || slices.ContainsFunc(words, func(w string) bool { return slices.Contains(switches, w) }) {
		return NotSecret
	}
	last := len(words) - 1
	kind := kindOfWord(words[last])
	switch {
	case words[last] == "AUTH" && last > 0 && strings.HasPrefix(words[last-1], "REDIS"):
		return Password // anywhere else, AUTH names a method
	case kind == NotSecret && slices.ContainsFunc(words, func(w string) bool { return kindOfWord(w) >= Token }):
		return Mentions
	case kind != NotSecret && kind != Password && last > 0 && slices.Contains(openKeys, words[last-1]) && (last != 2 || words[1] != "PUBLIC" || !IsPublic(key)):
		return NotSecret
	case kind == Key && last > 0 && slices.Contains([]string{"SECRET", "API", "PRIVATE", "ENCRYPTION", "MASTER", "SIGNING", "AUTH", "APP"}, words[last-1]):
		return Token
	}
	return kind
}

func kindOfWord(word string) Kind {
	endsWith := func(ending string) bool { return strings.HasSuffix(word, ending) }
	switch {
	case slices.ContainsFunc(passwordEndings, endsWith), slices.Contains(passwordWords, word):
		return Password
	case slices.ContainsFunc(tokenEndings, endsWith), slices.Contains(tokenWords, word):
		return Token
	case word == "KEY" || word == "KEYS":
		return Key
	}
	return NotSecret
}

// wordsOf returns the runs of letters in text, split at camel case too, in capitals.
func wordsOf(text string) []string {
	var words []string
	for run := range strings.FieldsFuncSeq(text, func(r rune) bool { return !unicode.IsLetter(r) }) {
		start, lower := 0, false
		for i, r := range run {
			if lower && unicode.IsUpper(r) {
				words, start = append(words, strings.ToUpper(run[start:i])), i
			}
			lower = unicode.IsLower(r)
		}
		words = append(words, strings.ToUpper(run[start:]))
	}
	return words
}

// IsPublic reports whether a bundler copies a variable of this name into the code that browsers get.
func IsPublic(key string) bool {
	return slices.ContainsFunc(
		[]string{"NEXT_PUBLIC_", "VITE_", "REACT_APP_", "NUXT_PUBLIC_", "EXPO_PUBLIC_", "VUE_APP_", "GATSBY_", "STORYBOOK_", "PUBLIC_"},
		func(prefix string) bool { return strings.HasPrefix(key, prefix) })
}

// Is reports whether a setting holds a secret, going by its name and the look of its value.
func Is(key, value string) bool {
	if value == "" {
		return false
	}
	if IsTokenShaped(value) {
		return true
	}
	switch kind := KindOf(key); {
	case kind == NotSecret || isSwitch(value) || IsLocation(value):
		return false
	case kind == Mentions:
		// TOKEN_ISSUER=example.com and PASSWORD_SUBJECT="Reset your password" are no secrets.
		return saysReplaceMe(value) && !strings.ContainsAny(value, ".@ ") && !strings.Contains(strings.ToLower(value), "example")
	case kind == Key:
		return IsPlaceholder(value) || isWellKnown(value) || LooksRandom(value)
	}
	return true
}

// isSwitch reports whether a value picks a behaviour or an algorithm.
func isSwitch(value string) bool {
	return slices.Contains([]string{
		"true", "false", "yes", "no", "y", "n", "on", "off", "0", "1", "none", "null", "disabled", "enabled", "auto", "user_provided",
		"argon2", "argon2id", "bcrypt", "scrypt", "pbkdf2", "sha256", "sha512",
	}, strings.ToLower(value))
}

// IsLocation reports whether a value says where a secret is, rather than being one: a path, a URL or a reference.
func IsLocation(value string) bool {
	for _, prefix := range []string{"./", "../", "~/", "file:", "${", "$(", "{{", "os.environ/", "env:"} {
		if strings.HasPrefix(value, prefix) {
			return true
		}
	}
	if name, ok := strings.CutPrefix(value, "$"); ok && name != "" && strings.Trim(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_") == "" {
		return true // for a shell in the container to expand
	}
	if strings.HasPrefix(value, "/") {
		// One base64 secret in 64 starts with a slash too.
		first, _, _ := strings.Cut(value[1:], "/")
		return first == strings.ToLower(first) && !strings.ContainsAny(value, "+=") || !LooksRandom(value)
	}
	return strings.Contains(value, "://") || slices.ContainsFunc([]string{".pem", ".key", ".json", ".crt", ".txt"}, func(extension string) bool {
		return strings.HasSuffix(value, extension)
	})
}
