package secrets

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"switchgate/internal/agent/environ"
	"switchgate/internal/output/printable"
)

// Parse turns the files of dir, given by name, into variables. A file named like a variable becomes that variable,
// and *.env files hold assignments, which win. It also returns the names, fit to print, of the files that are neither.
func Parse(dir string, contents map[string]string) (variables environ.Variables, skipped []string, err error) {
	variables, bundled := environ.Variables{}, environ.Variables{}
	for _, name := range slices.Sorted(maps.Keys(contents)) {
		switch file, text := filepath.Join(dir, name), strings.TrimPrefix(contents[name], "\ufeff"); {
		case strings.HasPrefix(name, "."):
		case !isExported(name):
			skipped = append(skipped, printable.Text(name))
		case strings.HasSuffix(name, bundleSuffix):
			if err := parseBundle(file, text, bundled); err != nil {
				return nil, nil, err
			}
		case isReserved(name):
			return nil, nil, refuseReserved(file, name)
		default:
			variables[name] = wholeValue(text)
		}
	}
	maps.Copy(variables, bundled)
	return variables, skipped, nil
}

const bundleSuffix = ".env"

func isExported(name string) bool {
	return isIdentifier(name) || strings.HasSuffix(name, bundleSuffix) && !strings.HasPrefix(name, ".")
}

// wholeValue drops the line ending that an editor adds to a one-line secret. A PEM key keeps its own.
func wholeValue(text string) string {
	if line, rest, _ := strings.Cut(text, "\n"); strings.Trim(rest, "\r\n") == "" {
		return strings.TrimSuffix(line, "\r")
	}
	return text
}

// parseBundle adds NAME=value lines to variables. Nothing is expanded, so a value arrives as written.
func parseBundle(path, text string, variables environ.Variables) error {
	number := 0
	for line := range strings.Lines(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)) {
		number++
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		name, value, assigned := strings.Cut(strings.TrimPrefix(line, "export "), "=")
		name = strings.TrimSpace(name)
		value, plain := unquote(value)
		if !assigned || !isIdentifier(name) || !plain {
			return refuse(path, fmt.Sprintf("has no plain NAME=value on line %d", number),
				"Put comments on lines of their own, quote a value that holds \" #\", and give a value of several lines its own file.")
		}
		if isReserved(name) {
			return refuseReserved(path, name)
		}
		variables[name] = value
	}
	return nil
}

// unquote reports false for an open quote, and for what may be a comment or may be part of the secret.
func unquote(text string) (string, bool) {
	value := strings.TrimSpace(text)
	if value == "" || value[0] != '"' && value[0] != '\'' {
		return value, !strings.Contains(text, " #") && !strings.Contains(text, "\t#")
	}
	return strings.CutSuffix(value[1:], value[:1])
}

func isIdentifier(name string) bool {
	const first = "_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	return name != "" && strings.ContainsAny(name[:1], first) && strings.Trim(name, first+"0123456789") == ""
}

// isReserved reports whether a variable chooses what code runs, where traffic goes or what policy holds.
// Secret files can change after the host's check, so such a setting would pass it unread.
func isReserved(name string) bool {
	const (
		names = `PATH HOME SHELL USER LOGNAME PWD IFS ENV CDPATH PS4 PROMPT_COMMAND SHELLOPTS BASHOPTS ZDOTDIR TMPDIR
			EDITOR VISUAL PAGER BROWSER CC CXX MAKEFLAGS MAKEFILES GCONV_PATH GLIBC_TUNABLES LOCPATH NLSPATH HOSTALIASES
			LOCALDOMAIN RES_OPTIONS RUBYOPT RUBYLIB CLASSPATH JAVA_TOOL_OPTIONS JDK_JAVA_OPTIONS _JAVA_OPTIONS GOFLAGS GOENV
			GOROOT GOPROXY GOTOOLCHAIN GODEBUG SSLKEYLOGFILE CURL_CA_BUNDLE REQUESTS_CA_BUNDLE SSH_ASKPASS
			HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY GITEA_BASE_URL`
		prefixes = `LD_ BASH_ XDG_ GIT_ NODE_ BUN_ NPM_CONFIG_ PYTHON PERL RUSTC CARGO_ SSL_CERT_ OPENSSL_
			OPENCODE_ OPEN_PILOT_ SWITCHYARD_VERIFIER_`
		credentialSuffixes = "_TOKEN _PASSWORD _SECRET _API_KEY _USERNAME"
	)
	name = strings.ToUpper(name)
	matches := func(list string, test func(text, part string) bool) bool {
		return slices.ContainsFunc(strings.Fields(list), func(part string) bool { return test(name, part) })
	}
	return matches(names, strings.EqualFold) || matches(prefixes, strings.HasPrefix) && !matches(credentialSuffixes, strings.HasSuffix)
}

func refuseReserved(path, name string) error {
	return refuse(path, "sets "+name+", which controls programs and is no secret", "Remove it. If it is needed, set it under `environment:`, where it is checked.")
}
