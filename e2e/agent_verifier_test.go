package e2e

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"switchgate/e2e/harness"
	"switchgate/internal/agent/agenttest"
)

const verifiedMakefile = `
test:
	@mkdir -p locked/in && chmod 0 locked && test -s answer.go && echo passed
daemon:
	@(setsid sh -c 'sleep 4242 &' >/dev/null 2>&1 &); until pidof sleep; do :; done
`

const verifiedGoTest = `package answer

import "testing"

func TestAnswer(t *testing.T) {
	if Answer != 42 {
		t.Fail()
	}
}
`

type verification struct {
	status                  int
	Output, Error, Manifest string
}

func (e endpoint) verify(command string) (got verification) {
	e.t.Helper()
	argv, _ := json.Marshal(strings.Fields(command))
	got.status = e.call("POST", "/verify", fmt.Sprintf(`{"command": %s, "workdir": %q}`, argv, taskWorktree), &got).status
	return got
}

func TestWorkIsVerifiedCommittedAndPushed(t *testing.T) {
	t.Parallel()
	s := layOutSwitchyard(t)
	s.SetEnv("OPEN_PILOT_COMMAND_POLICY_MODE", "allow")
	s.SetEnv("OPEN_PILOT_COMMAND_TIMEOUT", "10m")
	if !testing.Short() {
		s.copyGoToolchain()
	}
	s.install()
	for name, content := range map[string]string{
		"Makefile": verifiedMakefile, "go.mod": "module answer\n\ngo 1.27\n",
		"answer.go": "package answer\n\nconst Answer = 42\n", "answer_test.go": verifiedGoTest,
	} {
		s.plant(hostWorktree+"/"+name, content)
	}
	verifier := s.fromAPI(exampleContainer("verifier"), "verification", "8090")

	passed := verifier.verify("make test")
	if passed.status != http.StatusOK || passed.Output != "passed\n" {
		t.Fatalf("make test: %+v", passed)
	}
	if got := verifier.verify("git status --short"); !strings.Contains(got.Output, "?? go.mod") || got.Manifest != passed.Manifest {
		t.Errorf("git status: %+v", got)
	}
	if !testing.Short() {
		if got := verifier.verify("go test -v -vet=off -gcflags=all=-l ./..."); got.status != http.StatusOK || !strings.Contains(got.Output, "--- PASS: TestAnswer") {
			t.Errorf("go test: %+v", got)
		}
	}

	if left := s.in("api", "make -C "+taskWorktree+" daemon >/dev/null; pidof sleep"); left.Stdout == "" {
		t.Errorf("without the verifier, the sleeper should survive: %v", left)
	}
	if got := verifier.verify("make daemon"); got.status != http.StatusOK || got.Output == "" {
		t.Errorf("make daemon: %+v", got)
	}
	if left := s.in("verifier", "pidof sleep || ls /tmp"); left.Status != 0 || left.Stdout != "" {
		t.Errorf("the sleeper or a snapshot is left: %v", left)
	}

	commit := "switchgate-agent git commit -C " + taskWorktree + " --manifest " + passed.Manifest
	s.mustIn("opencode", "echo >"+taskWorktree+"/late")
	if got := s.in("api", commit); got.Status != 1 || !strings.Contains(got.Stderr, "not what was verified") {
		t.Errorf("a commit after a change: %v", got)
	}
	s.mustIn("opencode", "rm "+taskWorktree+"/late")
	s.checkPush(s.mustIn("api", commit))
}

func (s *switchyard) checkPush(commit string) {
	newForge := func(address string) *agenttest.Forge {
		listener, err := s.FromContainer(exampleContainer("api")).Listen(address)
		agenttest.Must(s.t, err)
		return agenttest.NewForge(s.t, listener)
	}
	forge, other := newForge(forgeAddress), newForge("127.0.0.1:3444")
	s.WriteFile(hostWorkspace+"/ca.pem", forge.Certificate, 0o644)
	pushTo := func(origin *agenttest.Forge) string {
		return fmt.Sprintf(`cd %s; git config remote.origin.url %s/%s.git
			OPEN_PILOT_GIT_PUSH_MODE=allow GITEA_BASE_URL=%s GITEA_TOKEN=%s switchgate-agent git push --repository %[3]s --ca-file /workspace/ca.pem`,
			taskWorktree, origin.URL, agenttest.ForgeRepository, forge.URL, origin.Token)
	}
	if got := s.in("api", pushTo(other)); got.Status != 1 || !strings.Contains(got.Stderr, "not on the configured host") || other.Requests.Load() > 0 {
		s.t.Errorf("a push to another origin: %v", got)
	}
	s.mustIn("api", pushTo(forge))
	if forge.Branches(s.t) != "task "+commit {
		s.t.Errorf("the server has %q, want task at %s", forge.Branches(s.t), commit)
	}
}

// copyGoToolchain puts as much of this machine's Go into the verifier's image as a plain test needs.
// All of it would take longer to import than the rest of the test takes.
func (s *switchyard) copyGoToolchain() {
	root := outputOf(s.t, "go", "env", "GOROOT")
	patterns := []string{"VERSION", "bin/go", "pkg/include/*", "pkg/tool/*/*", "src/runtime/cgo/*.h"}
	for name := range strings.FieldsSeq(outputOf(s.t, "go", "list", "-deps", "testing/internal/testdeps", "testing")) {
		patterns = append(patterns, "src/"+name+"/*.[hs]", "src/"+name+"/*.go")
	}
	for _, pattern := range patterns {
		files, err := fs.Glob(os.DirFS(root), pattern)
		agenttest.Must(s.t, err)
		for _, file := range files {
			s.WriteFile("/opt/image-parts/verifier/usr/local/go/"+file, agenttest.Read(s.t, filepath.Join(root, file)), 0o755)
		}
	}
}

// BenchmarkEntrypoint reports what a strict start adds to the command that it starts.
func BenchmarkEntrypoint(b *testing.B) {
	s := harness.UpEmpty(b)
	s.Shell(`mkdir -p /home/opencode/{.config,.local/share}/opencode /home/opencode/secrets && cd /home/opencode
		for name in OPENCODE_SERVER_PASSWORD A B C D; do head -c 32 /dev/urandom | base64 >secrets/$name; done
		chown -R deploy: .`)
	const timer = `
import os, statistics, time
def timed(argv):
    start = time.perf_counter()
    assert os.waitpid(os.posix_spawnp(argv[0], argv, os.environ), 0)[1] == 0
    return 1000 * (time.perf_counter() - start)
def one_round():
    with open("/home/opencode/.local/share/opencode/auth.json", "w") as file:
        file.write('{"a": {"type": "api", "key": "k"}}') # the first strict start rewrites it
    base, start = timed(["true"]), "switchgate-agent entrypoint --secrets /home/opencode/secrets".split()
    return [timed(start + flags + ["true"]) - base for flags in ([], ["--opencode"], ["--opencode"])]
print(*map(statistics.median, zip(*(one_round() for _ in range(500)))))`
	var secrets, rewriting, strict float64
	_, err := fmt.Sscan(s.Run("sudo", "-u", "deploy", "python3", "-c", timer), &secrets, &rewriting, &strict)
	agenttest.Must(b, err)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(secrets, "ms/secrets")
	b.ReportMetric(strict, "ms/opencode")
	b.ReportMetric(rewriting, "ms/opencode+auth-rewrite")
}
