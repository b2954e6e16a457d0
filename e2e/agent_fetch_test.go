package e2e

import (
	"cmp"
	"crypto/sha512"
	"encoding/base64"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"switchgate/internal/agent/agenttest"
	"switchgate/internal/system/safefile"
)

const openCodeVersion = "1.19.5"

// openCodePackages are opencode-ai's platform packages, with the integrity that npm records for them.
var openCodePackages = map[string]struct{ name, integrity string }{
	"amd64": {"opencode-linux-x64", "sha512-i1qh7VooLGML9xX6ud93y0JA8j/1aPeDYRKjsmYXrJX1TjIWHgBBMkEbEJPZthpWbsJg//XfBgR6Kb7+NPaJiQ=="},
	"arm64": {"opencode-linux-arm64", "sha512-u2HFRI6v1nNMVKiV34An8XrGBxJeZ+RCg2tYu3SqlGODKqKsr5RoEbaX1tnsfGb+rETh9AJVX9kS8dSZXPufsA=="},
}

// fetchOpenCode returns a directory that holds the real program. The download is cached.
func fetchOpenCode(t *testing.T) string {
	t.Helper()
	wanted, published := openCodePackages[runtime.GOARCH]
	if !published {
		t.Skipf("OpenCode has no build for %s", runtime.GOARCH)
	}
	cache, err := os.UserCacheDir()
	agenttest.Must(t, err)
	name := wanted.name + "-" + openCodeVersion + ".tgz"
	archive := filepath.Join(cache, "switchgate", name)
	if content, _ := os.ReadFile(archive); integrityOf(content) != wanted.integrity {
		content = download(t, strings.TrimSuffix(npmRegistry(), "/")+"/"+wanted.name+"/-/"+name)
		if integrityOf(content) != wanted.integrity {
			t.Fatalf("the registry's %s is not the pinned one", name)
		}
		agenttest.Must(t, os.MkdirAll(filepath.Dir(archive), 0o700))
		agenttest.Must(t, safefile.Write(archive, content, 0o600))
	}
	dir := t.TempDir()
	outputOf(t, "tar", "--extract", "--gzip", "--file", archive, "--directory", dir)
	return filepath.Join(dir, "package", "bin")
}

// npmRegistry does not need npm to be installed.
func npmRegistry() string {
	configured, _ := exec.Command("npm", "config", "get", "registry").Output()
	return cmp.Or(strings.TrimSpace(string(configured)), os.Getenv("npm_config_registry"), "https://registry.npmjs.org")
}

func download(t *testing.T, url string) []byte {
	t.Helper()
	response, err := http.Get(url)
	agenttest.Must(t, err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		t.Fatalf("the npm registry answered %s", response.Status)
	}
	content, err := io.ReadAll(response.Body)
	agenttest.Must(t, err)
	return content
}

func integrityOf(content []byte) string {
	sum := sha512.Sum512(content)
	return "sha512-" + base64.StdEncoding.EncodeToString(sum[:])
}
