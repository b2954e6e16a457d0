package templates

import (
	"flag"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func requireGolden(t *testing.T, name string, got []byte, err error) {
	t.Helper()
	path := filepath.Join("..", "testdata", "templates", name)
	if err == nil && *update {
		err = os.WriteFile(path, got, 0o644)
	}
	if err != nil {
		t.Fatal(err)
	}
	want, _ := os.ReadFile(path)
	if diff := cmp.Diff(string(want), string(got)); diff != "" {
		t.Errorf("%s (-want +got; -update accepts it):\n%s", path, diff)
	}
}

func front() Front {
	return Front{Ports: []uint16{80}, Upstream: "api:8080", Token: "an-example-token", MaxBodyBytes: 1 << 20, RatePerSecond: 20}
}

var (
	peers  = []netip.Prefix{netip.MustParsePrefix("100.64.0.20/32"), netip.MustParsePrefix("fd7a:115c:a1e0::20/128")}
	agents = []netip.Prefix{netip.MustParsePrefix("172.30.1.0/24")}
)

func TestGoldenFiles(t *testing.T) {
	for _, file := range slices.Concat(GateFiles(), RecoverFiles(), WatchFiles(), StackFiles("shop")) {
		if file.Target == "" {
			requireGolden(t, filepath.Base(file.Path), file.Body, nil)
		}
	}
	text, err := front().Render(peers)
	requireGolden(t, "nginx.conf", text, err)
	text, err = EgressProxy{agents, []string{"pypi.org", ".example.com", "www.example.com", "example.com", "pypi.org"}}.Render()
	requireGolden(t, "squid.conf", text, err)
	text, err = EgressProxy{Clients: agents}.Render()
	requireGolden(t, "squid-closed.conf", text, err)
}

func FuzzTokenStaysText(f *testing.F) {
	for _, token := range []string{`"; } server { listen 81; } #`, `.*`, `$host\E|`, "a\nb\x00\xff", "{{.Token}}"} {
		f.Add(token)
	}
	plain, _ := front().Render(peers)
	hexPattern := regexp.MustCompile(`"~\\A(\\x[0-9a-f]{2})+\\z"`)
	f.Fuzz(func(t *testing.T, token string) {
		hostile := front()
		hostile.Token = token
		text, err := hostile.Render(peers)
		if (err != nil) != (token == "" || len(token) > MaxTokenBytes) {
			t.Fatalf("a token of %d bytes: %v", len(token), err)
		}
		if err == nil && !slices.Equal(hexPattern.ReplaceAll(plain, nil), hexPattern.ReplaceAll(text, nil)) {
			t.Fatalf("the token changed more than its pattern:\n%s", text)
		}
	})
}

func TestTokenThatNginxCannotCompareIsRefused(t *testing.T) {
	for _, token := range []string{"", strings.Repeat("secret", MaxTokenBytes)} {
		unfit := front()
		unfit.Token = token
		if _, err := unfit.Render(peers); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("a token of %d bytes: %v", len(token), err)
		}
	}
}

func TestNamesThatAreSyntaxAreRefused(t *testing.T) {
	for _, name := range []string{"", "-i", "a b", "a\nb", `a"b`, "a;b", "a$host", "a#b", "a/b", `a\`, "bücher.example"} {
		hostile := front()
		hostile.Upstream = name
		if _, err := hostile.Render(peers); err == nil {
			t.Errorf("the upstream %q was written", name)
		}
		if _, err := (EgressProxy{agents, []string{name}}).Render(); err == nil {
			t.Errorf("the domain %q was written", name)
		}
	}
}
