package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"switchgate/e2e/harness"
	"switchgate/internal/gate/smoke"
	"switchgate/internal/testhost"
	"switchgate/templates"
)

func TestFront(t *testing.T) {
	s := layOutFront(t)
	// As long as a token may be, and syntax to nginx, to PCRE and to Compose.
	s.Token = `Kq7";}$host${x}\E.*|(#{{.}}%s` + strings.Repeat(s.Token, 16)
	s.Token = s.Token[:templates.MaxTokenBytes]
	s.SetEnv("SWITCHYARD_REVERSE_PROXY_TOKEN", "'"+s.Token+"'")
	s.install()

	t.Run("checks the token and the identity", func(t *testing.T) { s.in(t).checkCredentials() })
	t.Run("removes spoofed identities", func(t *testing.T) { s.in(t).checkSpoofing() })
	t.Run("limits bodies and rates", func(t *testing.T) { s.in(t).checkLimits() })
	t.Run("reloads and drops no request", func(t *testing.T) { s.in(t).checkReloads() })
	t.Run("serves wide and IPv6 sources", func(t *testing.T) { s.in(t).checkWideSources() })
}

func (s frontedServer) checkCredentials() {
	for name, test := range map[string]struct {
		header http.Header
		want   int
	}{
		"both right":             {hopHeaders(s.Token, "Ada.L+x@example-1.org"), 200},
		"no token":               {http.Header{"Remote-User": {"ada"}}, 401},
		"token in lower case":    {hopHeaders(strings.ToLower(s.Token), "ada"), 401},
		"token cut short":        {hopHeaders(s.Token[:len(s.Token)-1], "ada"), 401},
		"token with a tail":      {hopHeaders(s.Token+"x", "ada"), 401},
		"token with a head":      {hopHeaders("x"+s.Token, "ada"), 401},
		"token read as a regexp": {hopHeaders(strings.Replace(s.Token, ".*", "xx", 1), "ada"), 401},
		"two tokens":             {http.Header{hopTokenHeader: {"x", s.Token}, "Remote-User": {"ada"}}, 401},
		"no identity":            {http.Header{hopTokenHeader: {s.Token}}, 403},
		"another identity name":  {http.Header{hopTokenHeader: {s.Token}, "X-Forwarded-User": {"ada"}, "Remote_User": {"ada"}}, 403},
		"two identities":         {http.Header{hopTokenHeader: {s.Token}, "Remote-User": {"ada", "root"}}, 403},
		"identity with a space":  {hopHeaders(s.Token, "ada root"), 403},
		"identity as an option":  {hopHeaders(s.Token, "-ada"), 403},
		"identity beyond ASCII":  {hopHeaders(s.Token, "adа"), 403},
		"longest identity":       {hopHeaders(s.Token, strings.Repeat("a", 256)), 200},
		"too long an identity":   {hopHeaders(s.Token, strings.Repeat("a", 257)), 403},
	} {
		if got, _ := s.ask(testhost.Proxy, test.header, nil); got != test.want {
			s.t.Errorf("%s: got %d, want %d", name, got, test.want)
		}
	}
	if logs := s.Shell(`docker logs "$1" 2>&1`, frontContainer); !strings.Contains(logs, " 401 ") || strings.Contains(logs, s.Token[100:164]) {
		s.t.Errorf("nginx's log should show the refusals and not the token:\n%s", logs)
	}
}

func (s frontedServer) checkSpoofing() {
	header := hopHeaders(s.Token, "ada")
	for _, name := range []string{"X-Forwarded-User", "x-auth-request-email", "Remote-Groups", "Remote_User", "X_Forwarded_User", "Tailscale-User-Login", "X-Real-IP", "X-Harmless"} {
		header[name] = []string{"root"}
	}
	var got http.Header
	if _, answer := s.ask(testhost.Proxy, header, nil); json.Unmarshal([]byte(answer), &got) != nil {
		s.t.Fatal(answer)
	}
	for name, values := range got {
		if values[0] == "root" && name != "X-Harmless" {
			s.t.Errorf("%s reached the application", name)
		}
	}
	requireSame(s.t, "what the application sees", []string{"ada", proxyAddress, "root"}, []string{got.Get("Remote-User"), got.Get("X-Real-IP"), got.Get("X-Harmless")})
}

func (s frontedServer) checkLimits() {
	for size, want := range map[int]int{16 << 10: 200, 16<<10 + 1: 413} {
		sized := func() io.Reader { return strings.NewReader(strings.Repeat("x", size)) }
		for kind, body := range map[string]io.Reader{"sized": sized(), "chunked": io.MultiReader(sized())} {
			if got, answer := s.ask(testhost.Proxy, hopHeaders(s.Token, "uploader"), body); got != want {
				s.t.Errorf("a %s body of %d bytes: got %d, want %d: %.80s", kind, size, got, want, answer)
			}
		}
	}
	served := 0
	for status := 200; status != http.StatusTooManyRequests; served++ {
		status, _ = s.ask(testhost.Proxy, hopHeaders(s.Token, "hasty"), nil)
		if served > 2000 {
			s.t.Fatal("the rate is not limited")
		}
	}
	if other, _ := s.ask(testhost.Proxy, hopHeaders(s.Token, "patient"), nil); served < 50 || other != 200 {
		s.t.Errorf("the limit struck after %d requests, and another person got %d", served, other)
	}
}

func (s frontedServer) checkReloads() {
	const nextToken = "9f2c41d87be05a36c1f4e8d2907b65a3d0e1c7b4"
	oldToken, containers := s.Token, s.Containers()
	var clients sync.WaitGroup
	var done atomic.Bool
	var requests atomic.Int64
	defer func() { done.Store(true); clients.Wait(); s.t.Logf("%d requests", requests.Load()) }()
	for range 2 {
		clients.Go(func() {
			for !done.Load() {
				// Each under another name, to stay below the rate limit. While the token changes, one of the two is right.
				user := fmt.Sprint("user", requests.Add(1))
				status, answer := s.ask(testhost.Proxy, hopHeaders(oldToken, user), nil)
				if status != http.StatusOK && status != http.StatusUnauthorized {
					s.t.Errorf("a request of the proxy got %d: %.200s", status, answer)
					return
				}
			}
		})
	}
	// An upload that is under way throughout.
	body, upload := io.Pipe()
	uploaded := make(chan int, 1)
	go func() { status, _ := s.ask(testhost.Proxy, hopHeaders(oldToken, "uploader"), body); uploaded <- status }()
	_, _ = upload.Write([]byte("first half"))

	editFile(s.t, s.Server, harness.StackDir+"/switchgate.yaml", "rate: 10", "rate: 10, allow: [{port: 8081, from: ["+strangerAddress+"]}]")
	mustChange(s.t, s.Server, "install-web-gate")
	s.awaitStatus(testhost.Stranger, http.StatusOK, "the new peer is served")

	s.SetEnv("SWITCHYARD_REVERSE_PROXY_TOKEN", nextToken)
	s.MustSwitchgate("install-web-gate")
	mustChange(s.t, s.Server, "install-systemd")
	s.awaitStatus(testhost.Proxy, http.StatusUnauthorized, "the old token is refused")
	s.Token = nextToken
	s.awaitStatus(testhost.Proxy, http.StatusOK, "the new token is accepted")

	upload.Close()
	requireSame(s.t, "the status of the upload", http.StatusOK, <-uploaded)
	requireSame(s.t, "the containers", containers, s.Containers())
}

func (s frontedServer) checkWideSources() {
	s.WriteFile(harness.StackDir+"/switchgate.yaml", strings.Replace(frontOverride, "rate: 10}",
		`rate: 10, allow: [{port: 8082, from: [0.0.0.0/0, "fd77::66"]}]}`+"\n    ports: [8082:80]", 1), 0o644)
	installBoth(s.t, s.Server)
	front := s.FromContainer(frontContainer)
	s.Eventually("nginx refuses another IPv6 address", func() bool {
		status, _ := askOver(func() (net.Conn, error) { return front.Dial("tcp", "[::1]:80", time.Second) }, "http://front", http.Header{}, nil)
		return status == http.StatusForbidden
	})
	report, outcome := runSmoke(s.Server)
	if !outcome.OK {
		s.t.Fatal(outcome.Result)
	}
	requireChecks(s.t, report, smoke.Unproven, smoke.None, "an address that is not admitted", "dropped at web:8082")
}

func TestEachLayerAloneRefusesTheStranger(t *testing.T) {
	s := layOutFront(t)
	s.install()
	const checking, open = "geo $stranger {\n        default 1;", "geo $stranger {\n        default 0;"
	require := func(layers string, stranger int) {
		t.Helper()
		s.awaitStatus(testhost.Proxy, http.StatusOK, "the proxy is served with "+layers)
		for _, place := range []testhost.Place{testhost.Stranger, testhost.LAN} {
			if got, _ := s.ask(place, hopHeaders(s.Token, "ada"), nil); got != stranger {
				t.Fatalf("with %s, %s gets %d, want %d", layers, place, got, stranger)
			}
		}
	}
	const dropped = 0

	s.Run("ufw", "disable")
	s.Eventually("the guard has removed its jump", func() bool { return s.Try("iptables", "-S", "switchgate").Status != 0 })
	withoutNftGate(s.Server, func() {
		require("nginx alone", http.StatusForbidden)
		s.editFront(checking, open)
		s.awaitStatus(testhost.Stranger, http.StatusOK, "the stranger is served with no layer")
	})
	require("nft alone", dropped)

	s.Run("ufw", "--force", "enable")
	awaitJumpFirst(s.Server)
	withoutNftGate(s.Server, func() { require("UFW alone", dropped) })
}
