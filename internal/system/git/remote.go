package git

import (
	"errors"
	"net/netip"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Scheme is how a remote is reached.
type Scheme string

// The accepted schemes. git+ssh and the scp form are SSH, and an absolute path is File.
const (
	SSH   Scheme = "ssh"
	HTTPS Scheme = "https"
	HTTP  Scheme = "http"
	File  Scheme = "file"
)

// Remote is a remote URL that passed ParseRemote.
type Remote struct {
	Scheme Scheme
	User   string // an SSH login name
	Host   string // in lower case; an IPv6 address keeps its brackets
	Port   uint16 // 0 when none is given
	Path   string
}

// ErrCredentials is ParseRemote's error for a URL that holds, or may hold, a password or a token.
var ErrCredentials = errors.New("holds credentials (userinfo, a password, a query or a fragment)")

const longestRemote = 4096

// ParseRemote accepts ssh, git+ssh, https, http and file URLs, [user@]host:path and absolute paths.
// Its errors complete the sentence "The URL ..." and never quote the input.
func ParseRemote(raw string) (Remote, error) {
	switch {
	case raw == "":
		return Remote{}, errors.New("is empty")
	case len(raw) > longestRemote:
		return Remote{}, errors.New("is longer than 4096 bytes")
	case !utf8.ValidString(raw) || strings.ContainsFunc(raw, unicode.IsControl):
		return Remote{}, errors.New("holds a control character or invalid UTF-8")
	case raw[0] == '-':
		return Remote{}, errors.New("starts with a dash")
	case raw[0] == '/':
		return Remote{Scheme: File, Path: raw}, nil
	}
	name, rest, _ := strings.Cut(raw, ":")
	if consistsOf(name, "+._-") && strings.HasPrefix(rest, ":") {
		return Remote{}, errors.New("names a transport helper (name::address)")
	}
	if scheme, address, isURL := strings.Cut(raw, "://"); isURL {
		return parseURL(scheme, address)
	}
	return parseSCP(raw)
}

func parseURL(scheme, address string) (Remote, error) {
	remote := Remote{Scheme: Scheme(strings.ToLower(scheme))}
	switch remote.Scheme {
	case "git+ssh":
		remote.Scheme = SSH
	case SSH, HTTPS, HTTP, File:
	default:
		return Remote{}, errors.New("has a scheme other than ssh, git+ssh, https, http or file")
	}
	authority, _, _ := strings.Cut(address, "/")
	remote.Path = address[len(authority):]
	if remote.Scheme == File && authority == "" && remote.Path != "" {
		return remote, nil
	}
	// With a slash in the password, the at sign lands in the path.
	splitPassword := strings.Contains(authority, ":") && strings.Contains(remote.Path, "@")
	if splitPassword || strings.ContainsAny(address, "?#") || remote.Scheme != SSH && strings.Contains(authority, "@") {
		return Remote{}, ErrCredentials
	}
	return remote.withAuthority(authority)
}

func parseSCP(raw string) (Remote, error) {
	authority, path, found := cutOutsideBrackets(raw)
	switch {
	case !found || strings.Contains(authority, "/"):
		return Remote{}, errors.New("is a relative path")
	case path == "" || path[0] == '-':
		return Remote{}, errors.New("has a path that is empty or starts with a dash")
	case strings.ContainsAny(path, "@?#"): // user:password@host:path
		return Remote{}, ErrCredentials
	}
	return Remote{Scheme: SSH, Path: path}.withAuthority(authority)
}

func (r Remote) withAuthority(authority string) (Remote, error) {
	if user, host, found := strings.CutLast(authority, "@"); found {
		r.User, authority = user, host
		if strings.Contains(r.User, ":") {
			return Remote{}, ErrCredentials
		}
		if !consistsOf(r.User, "._~+-") || r.User[0] == '-' {
			return Remote{}, errors.New("has a login name that is not letters, digits and ._~+- or starts with a dash")
		}
	}
	host, port, hasPort := cutOutsideBrackets(authority)
	if !validHost(host) {
		return Remote{}, errors.New("has a host that is neither a name nor an IPv6 address in brackets")
	}
	r.Host = strings.ToLower(host)
	if hasPort {
		number, err := strconv.ParseUint(port, 10, 16)
		if err != nil || number == 0 {
			return Remote{}, errors.New("has a port that is not a number from 1 to 65535")
		}
		r.Port = uint16(number)
	}
	return r, nil
}

// cutOutsideBrackets cuts at the first colon that is not part of an IPv6 address.
func cutOutsideBrackets(text string) (before, after string, found bool) {
	inside := false
	for i, character := range text {
		switch {
		case character == '[' || character == ']':
			inside = character == '['
		case character == ':' && !inside:
			return text[:i], text[i+1:], true
		}
	}
	return text, "", false
}

func validHost(host string) bool {
	if strings.HasPrefix(host, "[") && strings.HasSuffix(host, "]") {
		address, err := netip.ParseAddr(host[1 : len(host)-1])
		return err == nil && address.Is6() && address.Zone() == ""
	}
	return consistsOf(host, "._-") && host[0] != '-'
}

// consistsOf reports whether text is not empty and holds only ASCII letters, digits and punctuation.
func consistsOf(text, punctuation string) bool {
	return text != "" && !strings.ContainsFunc(text, func(c rune) bool {
		alphanumeric := c < utf8.RuneSelf && (unicode.IsLetter(c) || unicode.IsDigit(c))
		return !alphanumeric && !strings.ContainsRune(punctuation, c)
	})
}
