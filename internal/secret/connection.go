package secret

import (
	"net/url"
	"strings"
)

// InURL returns the first password in a URL's userinfo or query, or in a database's connection string.
func InURL(value string) (string, bool) {
	for _, after := range strings.Split(value, "://")[1:] {
		if password := inUserinfo(before(after, "/?# \t\n")); password != "" {
			return unescape(password), true
		}
	}
	// Go's MySQL driver writes user:password@tcp(host)/database.
	if end := strings.Index(value, "@tcp("); end >= 0 && !strings.Contains(value, "://") {
		if password := inUserinfo(value[:end+1]); password != "" {
			return password, true
		}
	}
	password := inParameters(value)
	return unescape(password), password != ""
}

func inUserinfo(authority string) string {
	_, password, _ := strings.Cut(authority[:max(strings.LastIndexByte(authority, '@'), 0)], ":")
	return password
}

// inParameters reads ?password=x, "host=db password=x" and "Server=db;Password=x".
func inParameters(value string) string {
	if !strings.Contains(value, "=") {
		return ""
	}
	for parameter := range strings.FieldsFuncSeq(value, func(r rune) bool { return strings.ContainsRune("?&; \t\n", r) }) {
		if name, password, _ := strings.Cut(parameter, "="); strings.EqualFold(name, "password") {
			return strings.Trim(password, `'"`)
		}
	}
	return ""
}

func before(text, delimiters string) string {
	if end := strings.IndexAny(text, delimiters); end >= 0 {
		return text[:end]
	}
	return text
}

func unescape(password string) string {
	if decoded, err := url.PathUnescape(password); err == nil {
		return decoded
	}
	return password
}

// Part returns what is secret in a setting: the password in a URL, or else the whole value of a secret key, or nothing.
func Part(key, value string) string {
	if password, ok := InURL(value); ok && !IsLocation(password) {
		return password
	}
	if Is(key, value) {
		return value
	}
	return ""
}
