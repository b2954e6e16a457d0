package scaffold

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"slices"
	"strings"

	"switchgate/envfile"
	"switchgate/internal/output/finding"
	"switchgate/internal/output/rule"
	"switchgate/internal/pipeline/load/inputfile"
	"switchgate/internal/secret"
)

// derivations are words in the name of a value that is computed from a secret, or has a structure of its own.
var derivations = []string{"HASH", "HASHED", "SHA2", "SHA256", "BCRYPT", "PEM", "PRIVATE"}

// draftEnv returns an env file made from the example. It is nil if there is an env file, or no example of one.
func (r *Result) draftEnv(path string) ([]byte, error) {
	source := envfile.FindExample(path)
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) || source == "" {
		return nil, nil //nolint:nilerr // loading the stack reports an env file that cannot be read
	}
	data, err := inputfile.Read(source, envfile.MaxBytes)
	if errors.Is(err, inputfile.ErrTooLarge) {
		return nil, finding.Refusal{envfile.TooLarge(rule.Place{File: source})}
	} else if err != nil {
		predicate, fix := inputfile.Explain(err)
		return nil, finding.Refusal{rule.EnvFile.At(rule.Place{File: source}, "the example env file "+predicate, fix)}
	}
	example, findings := envfile.Parse(source, data, envfile.Scope{})
	if findings.Blocks() {
		return nil, finding.Refusal(findings)
	}

	fresh := freshSecrets{byKey: map[string]string{}, byOldValue: map[string][]string{}}
	for _, key := range example.Keys() {
		switch value := example.Reveal(key); {
		case !needsSecret(key, value):
		case !canBeRandom(key, value):
			place := rule.Place{File: path, Line: example.Line(key)}.WithKey(key)
			r.Findings = append(r.Findings, rule.FillIn.At(place, place.Key+" cannot be made up, so it is as in the example", "Fill it in, if the stack needs it."))
		default:
			fresh.byKey[key], fresh.byOldValue[value] = randomSecret(value), append(fresh.byOldValue[value], key)
		}
	}
	return envfile.Rewrite(data, func(key, written string) string {
		replacement := fresh.replace(key, written)
		if replacement != written {
			r.Generated = append(r.Generated, rule.Name(key))
		}
		return replacement
	}), nil
}

func needsSecret(key, value string) bool {
	if value == "" || strings.HasPrefix(value, "#") {
		return secret.KindOf(key) >= secret.Token && !secret.IsPublic(key)
	}
	return secret.Is(key, value) && !secret.IsPublic(key)
}

// canBeRandom reports whether a random value can stand in. An empty API key is for a service that may be someone else's.
func canBeRandom(key, example string) bool {
	key = strings.ToUpper(key)
	derived := slices.ContainsFunc(strings.Split(key, "_"), func(word string) bool { return slices.Contains(derivations, word) })
	signed := strings.HasPrefix(example, "eyJ") // a JWT
	optional := example == "" && strings.HasSuffix(key, "_API_KEY")
	return !derived && !signed && !optional && !secret.IsIssued(key)
}

// randomSecret keeps the length of an example of 32 characters, since programs use such a value as an AES key as it is.
func randomSecret(example string) string {
	bytes := make([]byte, 32)
	if len(example) == 32 {
		bytes = bytes[:16]
	}
	rand.Read(bytes)
	return hex.EncodeToString(bytes)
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
	if !ok || len(owners) == 0 || secret.IsIssued(key) {
		return written
	}
	scheme, _, _ := strings.Cut(strings.ToUpper(strings.Trim(written, `"'`)), ":")
	owner := owners[max(0, slices.IndexFunc(owners, func(name string) bool {
		prefix, _, _ := strings.Cut(name, "_")
		return strings.HasPrefix(scheme, prefix) || strings.HasPrefix(key, prefix+"_") || prefix == "DB" && strings.HasPrefix(key, "DATABASE")
	}))]
	fresh := f.byKey[owner]
	return strings.NewReplacer(
		":"+password+"@", ":"+fresh+"@", ":"+url.QueryEscape(password)+"@", ":"+fresh+"@",
		"password="+password, "password="+fresh, "Password="+password, "Password="+fresh,
	).Replace(written)
}
