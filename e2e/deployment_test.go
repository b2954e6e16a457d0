package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"switchgate/e2e/harness"
	"switchgate/internal/testhost"
)

const (
	proxyAddress    = "100.64.0.20"
	strangerAddress = "100.64.0.66"
	composeFile     = harness.StackDir + "/compose.yaml"
	stateDir        = "/var/lib/switchgate/switchyard"
	dataDir         = "/srv/switchyard/data"

	// dropPatience is how long silence counts as a drop. An answer takes microseconds.
	dropPatience = 150 * time.Millisecond
)

// change is the JSON of a command that changes the host.
type change struct {
	harness.Outcome `json:"-"`

	Generation           int
	Access, Steps, Notes []string
}

func tryChange(s *harness.Server, args ...string) (c change) {
	c.Outcome = s.Decode(s.Exec(s.Command(args...)), &c)
	return c
}

func mustChange(t testing.TB, s *harness.Server, args ...string) change {
	t.Helper()
	c := tryChange(s, args...)
	if !c.OK || !c.Changed {
		t.Fatalf("%v: want a successful change, got %s", args, c.Result)
	}
	return c
}

// mustRefuse runs a command that has to exit 1 with a finding of that rule.
func mustRefuse(t testing.TB, s *harness.Server, rule string, args ...string) change {
	t.Helper()
	c := tryChange(s, args...)
	if c.Status != 1 || !c.Has(rule) {
		t.Fatalf("%v: want exit status 1 and a %s finding, got %s", args, rule, c.Result)
	}
	return c
}

func installBoth(t testing.TB, s *harness.Server) {
	t.Helper()
	mustChange(t, s, "install-web-gate")
	mustChange(t, s, "install-systemd")
	settleSystemd(s)
}

// settleSystemd waits for the reload that a first install leaves to systemd, and for the guard to put its jump first.
func settleSystemd(s *harness.Server) {
	s.Eventually("systemd is idle", func() bool {
		return s.Run("systemctl", "list-units", "--no-legend", "switchgate-reload-*") == "" && s.Run("systemctl", "list-jobs", "--no-legend") == ""
	})
}

func deployed(t *testing.T) *harness.Server {
	t.Helper()
	t.Parallel()
	s := harness.Up(t)
	installBoth(t, s)
	return s
}

func requireSame[T any](t testing.TB, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

func requireGated(t testing.TB, s *harness.Server, when string) {
	t.Helper()
	s.WaitServing()
	requireSame(t, "who connects "+when, harness.GatedAccess(), s.WhoConnects())
}

func requireMention(t testing.TB, lines []string, text string) {
	t.Helper()
	if !slices.ContainsFunc(lines, func(line string) bool { return strings.Contains(line, text) }) {
		t.Fatalf("want a line with %q in %q", text, lines)
	}
}

// requirePeer shows with packets that exactly this one of the two tailnet neighbours gets in.
func requirePeer(t testing.TB, s *harness.Server, address string) {
	t.Helper()
	admitted, refused := testhost.Proxy, testhost.Stranger
	if address == strangerAddress {
		admitted, refused = refused, admitted
	}
	s.Eventually(address+" is served", func() bool { return harness.Visit(s.From(admitted), harness.Web).SeenAs == address })
	if conn, err := s.From(refused).Dial("tcp", harness.Web, dropPatience); err == nil {
		conn.Close()
		t.Fatalf("%s connects, though only %s should", refused, address)
	}
}

func editFile(t testing.TB, s *harness.Server, path, old, replacement string) {
	t.Helper()
	text := s.ReadFile(path)
	if !strings.Contains(text, old) {
		t.Fatalf("%s has no %q", path, old)
	}
	s.WriteFile(path, strings.Replace(text, old, replacement, 1), 0o644)
}

type generation struct {
	Number, Parent int
	User           string
	Release        bool
	Changes, Keys  []string
}

type history struct {
	Current     int
	Generations []generation
}

// readHistory is empty when the stack is not installed.
func readHistory(s *harness.Server, args ...string) (h history) {
	s.Decode(s.Exec(s.Command(append([]string{"history"}, args...)...)), &h)
	return h
}

// firewallAndFiles is a snapshot without what an undo or an uninstall may rightly leave different.
func firewallAndFiles(s *harness.Server) harness.Snapshot {
	snapshot := s.Snapshot().WithoutFileTimes()
	snapshot.Containers = nil
	for path := range snapshot.Files {
		if strings.HasPrefix(path, "/srv") {
			delete(snapshot.Files, path)
		}
	}
	return snapshot
}
