package opencode

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"switchgate/internal/finding"
	"switchgate/internal/safefile"
	"switchgate/internal/workspace"
)

const largestAuth = 1 << 20

var errAuthTooLarge = errors.New("is larger than 1 MiB")

// sanitizeAuthFile leaves auth.json at 0600 with only valid entries, or refuses and leaves it as it was.
func sanitizeAuthFile(dataDir string) error {
	path := filepath.Join(dataDir, "auth.json")
	old, private, err := readAuth(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var clean []byte
	if err == nil {
		clean, err = sanitizeAuth(old)
	}
	if err != nil {
		return finding.Refuse("opencode-auth", fmt.Sprintf("%s %v", path, err), "Move it away on the host, and log in to the providers again.")
	}
	if private && bytes.Equal(old, clean) {
		return nil
	}
	return safefile.Write(path, clean, 0o600)
}

func readAuth(path string) (content []byte, private bool, err error) {
	file, err := safefile.Open(path, unix.O_RDONLY)
	if errors.Is(err, unix.ELOOP) {
		return nil, false, errors.New("is a symlink")
	} else if err != nil {
		return nil, false, fmt.Errorf("cannot be opened: %w", errors.Unwrap(err))
	}
	defer file.Close()
	content, err = workspace.ReadRegular(file, largestAuth)
	if errors.Is(err, workspace.ErrTooLarge) {
		return nil, false, errAuthTooLarge
	} else if err != nil {
		return nil, false, err
	}
	var stat unix.Stat_t
	switch err := unix.Fstat(int(file.Fd()), &stat); {
	case err != nil:
		return nil, false, err
	case stat.Nlink != 1:
		return nil, false, errors.New("has another hard link")
	case int(stat.Uid) != os.Geteuid():
		return nil, false, fmt.Errorf("is owned by user %d, not by the runtime user", stat.Uid)
	}
	return content, stat.Mode&0o7777 == 0o600, nil
}

// credential is an API key or an OAuth grant, in OpenCode's format.
type credential struct {
	Type          string             `json:"type"`
	Key           *string            `json:"key,omitempty"`
	Metadata      map[string]*string `json:"metadata,omitempty"`
	Refresh       *string            `json:"refresh,omitempty"`
	Access        *string            `json:"access,omitempty"`
	Expires       *uint64            `json:"expires,omitempty"`
	AccountID     *string            `json:"accountId,omitempty"`
	EnterpriseURL *string            `json:"enterpriseUrl,omitempty"`
}

// object is decoded field by field, because a struct would match names in any case and OpenCode does not.
type object map[string]json.RawMessage

// field returns nil if the field is absent, null or of another type.
func field[T any](o object, name string) *T {
	var value *T
	if json.Unmarshal(o[name], &value) != nil {
		return nil
	}
	return value
}

// sanitizeAuth does not pass the decoder's errors on, since they quote the input.
func sanitizeAuth(text []byte) ([]byte, error) {
	var providers object
	if !utf8.Valid(text) || json.Unmarshal(text, &providers) != nil || providers == nil {
		return nil, errors.New("is not a JSON object in UTF-8")
	}
	kept := map[string]credential{}
	for name := range providers {
		if entry := field[object](providers, name); entry != nil && isProvider(name) {
			if parsed, valid := parseCredential(*entry); valid {
				kept[name] = parsed
			}
		}
	}
	var clean bytes.Buffer
	encoder := json.NewEncoder(&clean)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(kept); err != nil {
		return nil, errors.New("cannot be written as JSON")
	}
	if clean.Len() > largestAuth {
		return nil, errAuthTooLarge
	}
	return clean.Bytes(), nil
}

func isProvider(name string) bool {
	const accountState = "account accounts config remote-config remoteconfig wellknown well-known --proto--"
	return name != "" && !slices.Contains(strings.Fields(accountState), strings.ReplaceAll(strings.ToLower(name), "_", "-"))
}

func parseCredential(entry object) (credential, bool) {
	switch kind := field[string](entry, "type"); {
	case kind != nil && *kind == "api":
		api := credential{Type: *kind, Key: field[string](entry, "key"), Metadata: parseMetadata(entry)}
		return api, api.Key != nil
	case kind != nil && *kind == "oauth":
		oauth := credential{
			Type: *kind, Refresh: field[string](entry, "refresh"), Access: field[string](entry, "access"), Expires: parseExpiry(entry),
			AccountID: field[string](entry, "accountId"), EnterpriseURL: field[string](entry, "enterpriseUrl"),
		}
		return oauth, oauth.Refresh != nil && oauth.Access != nil && oauth.Expires != nil
	}
	return credential{}, false
}

func parseMetadata(entry object) map[string]*string {
	metadata := field[map[string]*string](entry, "metadata")
	if metadata == nil {
		return nil
	}
	for _, value := range *metadata {
		if value == nil {
			return nil
		}
	}
	return *metadata
}

func parseExpiry(entry object) *uint64 {
	const largestSafeInteger = 1<<53 - 1
	number := field[float64](entry, "expires")
	if number == nil || *number < 0 || *number > largestSafeInteger || *number != math.Trunc(*number) {
		return nil
	}
	return new(uint64(*number))
}
