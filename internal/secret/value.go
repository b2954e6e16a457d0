package secret

import (
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
)

// MinLength is the fewest bytes of a secret that is not weak.
const MinLength = 8

// IsPlaceholder reports whether a value stands in for a secret: it asks to be replaced, or repeats one short pattern.
func IsPlaceholder(value string) bool { return saysReplaceMe(value) || isRepetition(value) }

func saysReplaceMe(value string) bool {
	if len(value) > 200 {
		return false
	}
	if strings.HasPrefix(value, "<") && strings.HasSuffix(value, ">") && !LooksRandom(value) {
		return true
	}
	// A real token with a part of it blanked out.
	if strings.Contains(value, "XXXXX") || strings.Contains(value, "xxxxx") || strings.Contains(value, "XXXXYYYY") {
		return true
	}
	// Each phrase is long enough not to turn up in a random value by chance.
	letters := strings.Join(wordsOf(value), "")
	for _, phrase := range []string{
		"CHANGEME", "CHANGEIT", "CHANGETHIS", "PLEASECHANGE", "REPLACEME", "REPLACEWITH", "REPLACETHIS", "PLACEHOLDER", "EXAMPLE",
		"GOESHERE", "FILLMEIN", "INSECURE", "NOTSECURE", "NOTASECRET", "SUPERSECRET", "SOMETHINGSECRET", "TOPSECRET", "RANDOMSTRING", "XXXXXXXX",
		"TOBEMODIFIED", "UNIQUEPHRASE", "SWITCHYARDLOCALOPENCODEPASSWORD",
	} {
		if strings.Contains(letters, phrase) {
			return true
		}
	}
	words := wordsOf(value)
	opens := len(words) > 0 && slices.Contains([]string{"CHANGE", "REPLACE", "YOUR", "INSERT", "ENTER", "GENERATE", "TODO", "FIXME", "DUMMY", "SAMPLE"}, words[0])
	names := slices.ContainsFunc([]string{"PASSWORD", "SECRET", "TOKEN", "APIKEY"}, func(noun string) bool {
		return strings.Contains(letters, noun) && (strings.Contains(letters, "YOUR") || strings.HasSuffix(letters, "HERE"))
	})
	return names || opens && (len(words) > 1 || len(words[0]) == len(value)) && !LooksRandom(value)
}

// isRepetition reports whether a value is a pattern of up to 4 bytes over and over, or almost all one character.
func isRepetition(value string) bool {
	for period := 1; period <= 4 && period*2 <= len(value); period++ {
		if value[period:] == value[:len(value)-period] && len(value) >= 3 {
			return true
		}
	}
	return len(value) >= 16 && distinctBytes(value) <= 3
}

func distinctBytes(value string) int {
	var seen [256]bool
	count := 0
	for i := range len(value) {
		if !seen[value[i]] {
			seen[value[i]] = true
			count++
		}
	}
	return count
}

// IsWeak reports whether a value is short, or among the first that anyone would guess.
func IsWeak(value string) bool { return len(value) < MinLength || isWellKnown(value) }

var commonWords = []string{
	"PASSWORD", "PASSWD", "PASS", "SECRET", "TOKEN", "KEY", "ADMINISTRATOR", "ADMIN", "ROOT", "USER", "GUEST", "DEFAULT", "TESTING", "TEST", "DEMO",
	"DEVELOPMENT", "DEV", "LOCAL", "STRONG", "SECURE", "SUPER", "VERY", "SOME", "MY", "DB", "DATABASE", "API", "APP", "JWT", "QWERTYUIOP", "QWERTY",
	"LETMEIN", "WELCOME", "ABCDEFGH", "POSTGRESQL", "POSTGRES", "MYSQL", "MARIADB", "MONGODB", "MONGO", "REDIS", "RABBITMQ", "MINIO", "ELASTIC",
	"GRAFANA", "KEYCLOAK", "WORDPRESS", "NEXTCLOUD", "SWITCHYARD", "OPENCODE",
}

// isWellKnown reports whether a value is nothing but common words and a few digits or marks, or a run of digits.
func isWellKnown(value string) bool {
	const maxExtras = 6
	if len(value) > 64 {
		return false
	}
	if counting := "01234567890"; strings.Contains(counting, value) {
		return true
	}
	for _, spelling := range []string{value, strings.NewReplacer("@", "a", "0", "o", "$", "s").Replace(value)} {
		rest := strings.Join(wordsOf(spelling), "")
		if rest == "" || len(spelling)-len(rest) > maxExtras {
			continue
		}
		for rest != "" {
			i := slices.IndexFunc(commonWords, func(word string) bool { return strings.HasPrefix(rest, word) })
			if i < 0 {
				break
			}
			rest = rest[len(commonWords[i]):]
		}
		if rest == "" {
			return true
		}
	}
	return false
}

// LooksRandom reports whether a value is long and switches often between digits, capitals and small letters.
func LooksRandom(value string) bool {
	switches := 0
	for i := 1; i < len(value); i++ {
		a, b := rune(value[i-1]), rune(value[i])
		if unicode.IsDigit(a) && unicode.IsLetter(b) || unicode.IsLetter(a) && unicode.IsDigit(b) || unicode.IsLower(a) && unicode.IsUpper(b) {
			switches++
		}
	}
	return len(value) >= 16 && switches*5 >= len(value) && !strings.Contains(value, " ") && !isRepetition(value)
}

var tokenShapes = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(Bearer )?(sk-[\w-]{20}|[sr]k_live_\w{16}|gh[pousr]_\w{20}|github_pat_\w{20}|glpat-[\w-]{20}|` +
		`xox[abeprs]-[\w-]{10}|AKIA[A-Z0-9]{16}$|tskey-[\w-]{16}|hf_[A-Za-z0-9]{30}|npm_[A-Za-z0-9]{30})`)
})

// IsTokenShaped reports whether a value has the form of a well-known provider's token, or is a private key.
func IsTokenShaped(value string) bool {
	return len(value) >= 15 && (strings.Contains(value, "PRIVATE KEY-----") || strings.IndexByte("BsrgxAthn", value[0]) >= 0 &&
		strings.ContainsAny(value[:12], "-_K") && tokenShapes().MatchString(value))
}
