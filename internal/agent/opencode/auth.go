package opencode

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"switchgate/internal/agent/workspace"
	"switchgate/internal/output/rule"
	"switchgate/internal/system/safefile"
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
		return rule.OpenCodeAuth.Refuse(fmt.Sprintf("%s %v", path, err), "Move it away on the host, and log in to the providers again.")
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
	Type          string                      `json:"type"`
	Key           lenient[string]             `json:"key,omitzero"`
	Metadata      lenient[map[string]*string] `json:"metadata,omitzero"`
	Refresh       lenient[string]             `json:"refresh,omitzero"`
	Access        lenient[string]             `json:"access,omitzero"`
	Expires       lenient[float64]            `json:"expires,omitzero"`
	AccountID     lenient[string]             `json:"accountId,omitzero"`
	EnterpriseURL lenient[string]             `json:"enterpriseUrl,omitzero"`
}

// lastNameWins reads a repeated name as OpenCode does.
var lastNameWins = jsontext.AllowDuplicateNames(true)

// lenient is a value that counts as absent if it is null or of another type.
type lenient[T any] struct{ value *T }

func (l *lenient[T]) UnmarshalJSON(text []byte) error {
	l.value = nil
	if json.Unmarshal(text, &l.value, lastNameWins) != nil {
		l.value = nil
	}
	return nil
}

func (l lenient[T]) MarshalJSONTo(encoder *jsontext.Encoder) error {
	return json.MarshalEncode(encoder, l.value)
}

// sanitizeAuth does not pass the decoder's errors on, since they quote the input.
func sanitizeAuth(text []byte) ([]byte, error) {
	var providers map[string]lenient[credential]
	if json.Unmarshal(text, &providers, lastNameWins) != nil || providers == nil {
		return nil, errors.New("is not a JSON object in UTF-8")
	}
	kept := map[string]credential{}
	for name, entry := range providers {
		if entry.value == nil || !isProvider(name) {
			continue
		}
		if essential, valid := entry.value.essentials(); valid {
			kept[name] = essential
		}
	}
	clean, err := json.Marshal(kept, json.Deterministic(true), jsontext.WithIndent("  "))
	if err != nil {
		return nil, errors.New("cannot be written as JSON")
	}
	if len(clean) >= largestAuth {
		return nil, errAuthTooLarge
	}
	return append(clean, '\n'), nil
}

func isProvider(name string) bool {
	const accountState = "account accounts config remote-config remoteconfig wellknown well-known --proto--"
	return name != "" && !slices.Contains(strings.Fields(accountState), strings.ReplaceAll(strings.ToLower(name), "_", "-"))
}

// essentials keeps only the fields that belong to the credential's type.
func (c credential) essentials() (essential credential, valid bool) {
	switch c.Type {
	case "api":
		api := credential{Type: c.Type, Key: c.Key}
		if metadata := c.Metadata.value; metadata != nil && len(*metadata) > 0 && !slices.Contains(slices.Collect(maps.Values(*metadata)), nil) {
			api.Metadata = c.Metadata
		}
		return api, c.Key.value != nil
	case "oauth":
		oauth := credential{Type: c.Type, Refresh: c.Refresh, Access: c.Access, Expires: c.Expires, AccountID: c.AccountID, EnterpriseURL: c.EnterpriseURL}
		return oauth, c.Refresh.value != nil && c.Access.value != nil && isTimestamp(c.Expires.value)
	}
	return credential{}, false
}

func isTimestamp(number *float64) bool {
	const largestSafeInteger = 1<<53 - 1
	return number != nil && *number >= 0 && *number <= largestSafeInteger && *number == math.Trunc(*number)
}
