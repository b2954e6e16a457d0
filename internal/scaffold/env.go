package scaffold

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"switchgate/envfile"
	"switchgate/internal/finding"
	"switchgate/internal/inputfile"
	"switchgate/internal/rule"
	"switchgate/internal/secret"
)

// notOurs are words in the name of a secret that someone else issues, or that is derived from another.
var notOurs = []string{
	"HASH", "HASHED", "SHA2", "SHA256", "BCRYPT", "PEM", "PRIVATE", "LICENSE", "CLIENT", "OAUTH", "OIDC", "LDAP", "SMTP", "IMAP", "MAIL", "EMAIL", "BOT",
	"ANTHROPIC", "OPENAI", "OPENROUTER", "GEMINI", "HF", "GITHUB", "GITLAB", "GITEA", "SLACK", "DISCORD", "TELEGRAM", "JIRA", "AWS", "AZURE", "GOOGLE",
	"CLOUDFLARE", "CF", "TUNNEL", "TAILSCALE", "TS", "STRIPE", "SENDGRID", "TWILIO", "SENTRY", "SWYTCHCODE",
}

// writeEnv does nothing if there is an env file, or no example of one.
func (r *Result) writeEnv(path string) error {
	source := envfile.FindExample(filepath.Dir(path))
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) || source == "" {
		return nil //nolint:nilerr // loading the stack reports an env file that cannot be read
	}
	data, err := inputfile.Read(source, envfile.MaxBytes)
	if errors.Is(err, inputfile.ErrTooLarge) {
		return finding.Refusal{envfile.TooLarge(rule.Place{File: source})}
	} else if err != nil {
		predicate, fix := inputfile.Explain(err)
		return finding.Refusal{rule.EnvFile.At(rule.Place{File: source}, "the example env file "+predicate, fix)}
	}
	example, findings := envfile.Parse(source, data, envfile.Scope{})
	if findings.Blocks() {
		return finding.Refusal(findings)
	}

	fresh := freshSecrets{byKey: map[string]string{}, byOldValue: map[string][]string{}}
	for _, key := range example.Keys() {
		switch value := example.Reveal(key); {
		case !needsSecret(key, value):
		case isIssued(key, value):
			r.Findings = append(r.Findings, finding.Finding{
				Rule: "fill-in", Severity: finding.Warning, Key: rule.Name(key), File: path, Line: example.Line(key),
				Message: rule.Name(key) + " cannot be made up, so it is as in the example", Fix: "Fill it in, if the stack needs it.",
			})
		default:
			fresh.byKey[key], fresh.byOldValue[value] = randomSecret(), append(fresh.byOldValue[value], key)
		}
	}
	var generated []string
	data = envfile.Rewrite(data, func(key, written string) string {
		replacement := fresh.replace(key, written)
		if replacement != written {
			generated = append(generated, rule.Name(key))
		}
		return replacement
	})
	if err := r.create(path, data, 0o600); err != nil {
		return err
	}
	r.Generated = generated
	return nil
}

func needsSecret(key, value string) bool {
	if value == "" || strings.HasPrefix(value, "#") {
		return secret.KindOf(key) >= secret.Token && !secret.IsPublic(key)
	}
	return secret.Is(key, value) && !secret.IsPublic(key)
}

// isIssued reports whether a random value cannot stand in: the name says so, or the example is a signed JWT.
func isIssued(key, value string) bool {
	return strings.HasPrefix(value, "eyJ") ||
		slices.ContainsFunc(strings.Split(strings.ToUpper(key), "_"), func(word string) bool { return slices.Contains(notOurs, word) })
}

func randomSecret() string {
	var bytes [32]byte
	rand.Read(bytes[:])
	return hex.EncodeToString(bytes[:])
}

type freshSecrets struct {
	byKey      map[string]string
	byOldValue map[string][]string // the keys that had each value in the example
}

func (f freshSecrets) replace(key, written string) string {
	if strings.Contains(written, "${") && written[0] != '\'' {
		return written // it follows another key
	}
	if value, ok := f.byKey[key]; ok {
		return value
	}
	// A password in a URL changes along with the key that it repeats.
	password, ok := secret.InURL(written)
	owners := f.byOldValue[password]
	if !ok || len(owners) == 0 {
		return written
	}
	scheme, _, _ := strings.Cut(strings.ToUpper(strings.Trim(written, `"'`)), ":")
	owner := owners[max(0, slices.IndexFunc(owners, func(name string) bool {
		prefix, _, _ := strings.Cut(name, "_")
		return strings.HasPrefix(scheme, prefix) || strings.HasPrefix(key, prefix+"_") || prefix == "DB" && strings.HasPrefix(key, "DATABASE")
	}))]
	fresh := ":" + f.byKey[owner] + "@"
	return strings.NewReplacer(":"+password+"@", fresh, ":"+url.QueryEscape(password)+"@", fresh).Replace(written)
}
