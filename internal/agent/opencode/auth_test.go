package opencode

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"switchgate/internal/agent/agenttest"
)

const mixedAuth = `{
	"api": {"type": "api", "key": "k", "metadata": {"a": "<b>"}, "extra": 1},
	"api-odd-metadata": {"type": "api", "key": "", "metadata": {"a": null}},
	"oauth": {"type": "oauth", "refresh": "r", "access": "a", "expires": 0, "accountId": "i", "enterpriseUrl": 5, "key": "k"},
	"https://example.com": {"type": "wellknown", "key": "k", "token": "t"},
	"Remote_Config": {"type": "api", "key": "k"},
	"__proto__": {"type": "api", "key": "k"},
	"null-key": {"type": "api", "key": null},
	"upper-case": {"type": "wellknown", "TYPE": "api", "key": "k"},
	"fraction": {"type": "oauth", "refresh": "r", "access": "a", "expires": 1.5},
	"negative": {"type": "oauth", "refresh": "r", "access": "a", "expires": -1},
	"huge": {"type": "oauth", "refresh": "r", "access": "a", "expires": 9007199254740992},
	"text": "k"
}`

func TestAuthKeepsOnlyValidCredentials(t *testing.T) {
	path := filepath.Join(agenttest.TempDir(t), "auth.json")
	agenttest.Must(t, os.WriteFile(path, []byte(mixedAuth), 0o644))
	agenttest.Must(t, sanitizeAuthFile(filepath.Dir(path)))

	const want = `{"api":{"type":"api","key":"k","metadata":{"a":"<b>"}},"api-odd-metadata":{"type":"api","key":""},` +
		`"oauth":{"type":"oauth","refresh":"r","access":"a","expires":0,"accountId":"i"}}`
	if got := strings.Join(strings.Fields(agenttest.Read(t, path)), ""); got != want {
		t.Errorf("got %s", got)
	}
	first, err := os.Stat(path)
	if err != nil || first.Mode() != 0o600 {
		t.Fatalf("got %v, %v", first, err)
	}
	agenttest.Must(t, sanitizeAuthFile(filepath.Dir(path)))
	if second, _ := os.Stat(path); !os.SameFile(first, second) {
		t.Error("a clean file was written again")
	}
}

func TestUnsafeAuthFailsClosed(t *testing.T) {
	secret := rand.Text()
	valid := []byte(`{"a": {"type": "api", "key": "` + secret + `"}}`)
	write := func(content []byte) error { return os.WriteFile("auth.json", content, 0o600) }
	for _, c := range []struct {
		cause string
		plant func() error
	}{
		{"not a JSON object", func() error { return write(valid[:len(valid)-1]) }},
		{"not a JSON object", func() error { return write([]byte("null")) }},
		{"not a JSON object", func() error { return write([]byte(`["` + secret + `"]`)) }},
		{"not a JSON object", func() error { return write(bytes.Repeat([]byte(`{"a":`), 100_000)) }},
		{"larger than 1 MiB", func() error { return cmp.Or(write(valid), os.Truncate("auth.json", 1<<30)) }},
		{"symlink", func() error { return os.Symlink("absent", "auth.json") }},
		{"hard link", func() error { return cmp.Or(write(valid), os.Link("auth.json", "other")) }},
		{"not a regular file", func() error { return unix.Mkfifo("auth.json", 0o600) }},
	} {
		dir := agenttest.TempDir(t)
		t.Chdir(dir)
		agenttest.Must(t, c.plant())
		before, _ := os.Lstat("auth.json")
		err := sanitizeAuthFile(dir)
		agenttest.Refused(t, err, c.cause)
		if after, _ := os.Lstat("auth.json"); !os.SameFile(before, after) || strings.Contains(fmt.Sprint(err), secret) {
			t.Errorf("%s: the file was replaced, or its secret shown", c.cause)
		}
	}
}

func FuzzAuth(f *testing.F) {
	f.Add([]byte(mixedAuth))
	f.Add([]byte(`{"a":{"type":"api","key":"\ud800"},"a":{"type":"oauth","refresh":"","access":"","expires":1e3}}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		clean, err := sanitizeAuth(text)
		if err != nil {
			if message := err.Error(); message != "is not a JSON object in UTF-8" && message != errAuthTooLarge.Error() {
				t.Fatalf("an error that may quote the file: %v", err)
			}
			return
		}
		if again, err := sanitizeAuth(clean); err != nil || !bytes.Equal(again, clean) {
			t.Fatalf("%s became %s, %v", clean, again, err)
		}
		var entries map[string]struct{ Type, Token string }
		agenttest.Must(t, json.Unmarshal(clean, &entries))
		for name, entry := range entries {
			if entry.Type != "api" && entry.Type != "oauth" || entry.Token != "" || strings.EqualFold(name, "wellknown") {
				t.Fatalf("kept %s", clean)
			}
		}
	})
}
