package hostnet

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestConfiguredSSH(t *testing.T) {
	for config, want := range map[string]string{
		"#Port 2222":                               "*:22/tcp",
		"Port 22\n\tport=\"2222\"":                 "*:22/tcp *:2222/tcp",
		"ListenAddress 10.0.0.1\nPort 2222":        "10.0.0.1:2222/tcp",
		"ListenAddress fd00::1\nListenAddress ::":  "[fd00::1]:22/tcp *:22/tcp",
		"ListenAddress [fd00::1]:2200":             "[fd00::1]:2200/tcp",
		"ListenAddress server.example:2200":        "*:2200/tcp",
		"Include port.d/*.conf":                    "*:2022/tcp",
		"Include sshd_config\nInclude missing.d/*": "*:22/tcp",
	} {
		dir := t.TempDir()
		for name, text := range map[string]string{"sshd_config": config, "port.d/10.conf": "Port 2022"} {
			path := filepath.Join(dir, name)
			if os.MkdirAll(filepath.Dir(path), 0o700) != nil || os.WriteFile(path, []byte(text), 0o600) != nil {
				t.Fatal("cannot write " + path)
			}
		}
		var got []string
		for _, binding := range ConfiguredSSH(filepath.Join(dir, "sshd_config")) {
			got = append(got, binding.Listener())
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q: got %q, want %q", config, got, want)
		}
	}
	if got := ConfiguredSSH(filepath.Join(t.TempDir(), "sshd_config")); got != nil {
		t.Errorf("a host without sshd listens on %v", got)
	}
}
