package secrets

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"switchgate/internal/agent/agenttest"
	"switchgate/internal/agent/environ"
)

func TestFilesAsPeopleSaveThem(t *testing.T) {
	dir := agenttest.TempDir(t)
	for name, content := range map[string]string{
		"BARE": "a b", "ECHOED": "a\n", "WINDOWS": "\ufeffa\r\n\r\n", "LINES": "a\nb\n", "LOSER": "file", "NODE_AUTH_TOKEN": "a",
		".hidden": "a", "key.pem": "a",
		"more.env": "\ufeff# note\r\n\r\nexport LOSER=bundle\r\n QUOTED = \"a #b\" \nLITERAL='$a'\rSIGNS=a=b#c\nEMPTY=",
	} {
		agenttest.Write(t, filepath.Join(dir, name), content)
	}
	got, skipped, err := Load(dir)
	want := environ.Variables{
		"BARE": "a b", "ECHOED": "a", "WINDOWS": "a", "LINES": "a\nb\n", "LOSER": "bundle", "NODE_AUTH_TOKEN": "a",
		"QUOTED": "a #b", "LITERAL": "$a", "SIGNS": "a=b#c", "EMPTY": "",
	}
	if err != nil || !maps.Equal(got, want) || !slices.Equal(skipped, []string{"key.pem"}) {
		t.Errorf("got %q, skipped %q, %v", got, skipped, err)
	}
}

func TestRefusals(t *testing.T) {
	secret := rand.Text()
	write := func(name, content string) error { return os.WriteFile(name, []byte(content), 0o600) }
	fill := func(files, size int) (err error) {
		for i := range files {
			err = cmp.Or(err, write(fmt.Sprint("A", i), strings.Repeat("a", size)))
		}
		return err
	}
	for cause, spoil := range map[string]func() error{
		"LINK is a symlink":          func() error { return os.Symlink("KEY", "LINK") },
		"PIPE is not a regular file": func() error { return unix.Mkfifo("PIPE", 0o600) },
		"larger than 64 KiB":         func() error { return os.Truncate("KEY", 1<<30) },
		"more than 512 KiB":          func() error { return fill(9, MaxFileBytes) },
		"more than 1024 entries":     func() error { return fill(1024, 0) },
		"NUL byte":                   func() error { return write("KEY", secret+"\x00") },
		"sets PATH":                  func() error { return write("PATH", secret) },
		"sets LD_PRELOAD":            func() error { return write("a.env", "LD_PRELOAD="+secret) },
		"sets https_proxy":           func() error { return write("https_proxy", secret) },
		"sets OPENCODE_SECURITY":     func() error { return write("OPENCODE_SECURITY_MODE", "development") },
		"on line 2":                  func() error { return write("a.env", "A=b\n"+secret) },
		"on line 1":                  func() error { return write("a.env", `A="`+secret+"\nB=\"") },
		"on line 3":                  func() error { return write("a.env", "\r\n\r\nA="+secret+" # note") },
		"(mode 0666)":                func() error { return os.Chmod("KEY", 0o666) },
		"(mode 0770)":                func() error { return os.Chmod(".", 0o770) },
	} {
		dir := agenttest.TempDir(t)
		t.Chdir(dir)
		agenttest.Must(t, write("KEY", secret))
		if got, _, err := Load(dir); err != nil || got["KEY"] != secret {
			t.Fatalf("before it is spoilt: %v", err)
		}
		agenttest.Must(t, spoil())
		_, _, err := Load(dir)
		agenttest.Refused(t, err, cause)
		if strings.Contains(fmt.Sprint(err), secret) {
			t.Errorf("%s: the secret is shown", cause)
		}
	}
	_, _, err := Load("absent")
	agenttest.Refused(t, err, "does not exist")
}
