package main

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"switchgate/internal/agent/agenttest"
)

// The sleepers end by themselves, should a test fail before they are killed.
const makefile = `
test:
	@./check && touch built
fail:
	@echo broken; exit 3
flood:
	@yes | head -c 100000
environment:
	@env; ls -A
daemon:
	@(setsid sh -c '(sleep 60 & echo $$! >$(NOTES)/pid; wait) &' >/dev/null 2>&1 &); until [ -s $(NOTES)/pid ]; do sleep 0.01; done
hang: daemon
	@sleep 60
alone:
	@mkdir $(NOTES)/lock && sleep 0.1 && rmdir $(NOTES)/lock
meddle:
	@echo more >>$(WORKTREE)/README
`

type verdict struct {
	Status                  int
	Output, Error, Manifest string
	Truncated               bool
}

type runningVerifier struct {
	agenttest.Workspace
	t                   *testing.T
	process             *exec.Cmd
	url, notes, scratch string
}

func startVerifier(t *testing.T, env ...string) runningVerifier {
	t.Parallel()
	v := runningVerifier{t: t, notes: agenttest.TempDir(t), scratch: agenttest.TempDir(t),
		Workspace: agenttest.NewWorkspace(t, map[string]string{"Makefile": makefile, "check": "#!/bin/sh\necho passed\n"})}
	base := []string{"OPEN_PILOT_REPO_PATH=" + v.Path, "OPEN_PILOT_COMMAND_POLICY_MODE=allow", "TMPDIR=" + v.scratch}
	v.process = agent(t, append(base, env...), "verifier", "--listen", "127.0.0.1:0")
	stdout, err := v.process.StdoutPipe()
	agenttest.Must(t, err)
	agenttest.Must(t, v.process.Start())
	t.Cleanup(v.stop)
	line, err := bufio.NewReader(stdout).ReadString(',')
	agenttest.Must(t, err)
	v.url = "http://" + strings.TrimSuffix(strings.TrimPrefix(line, "verifier listening on "), ",") + "/verify"
	return v
}

func (v runningVerifier) stop() {
	_ = v.process.Process.Signal(syscall.SIGTERM)
	_ = v.process.Wait()
}

func (v runningVerifier) post(workdir, timeout string, argv ...string) verdict {
	command, _ := json.Marshal(argv)
	body := fmt.Sprintf(`{"command": %s, "workdir": %q, "timeout": %q}`, command, workdir, timeout)
	response, err := http.Post(v.url, "application/json", strings.NewReader(body))
	if err != nil {
		return verdict{Error: err.Error()}
	}
	defer response.Body.Close()
	got := verdict{Status: response.StatusCode}
	if err := json.NewDecoder(response.Body).Decode(&got); err != nil {
		v.t.Error(err)
	}
	return got
}

func (v runningVerifier) make(target string) verdict {
	return v.post(v.Worktree, "", "make", target, "NOTES="+v.notes, "WORKTREE="+v.Worktree)
}

// sleeper waits for the daemon target's process, and returns its number.
func (v runningVerifier) sleeper() int {
	v.t.Helper()
	path := filepath.Join(v.notes, "pid")
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		text, _ := os.ReadFile(path)
		if pid, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil {
			return pid
		}
	}
	v.t.Fatal("no sleeper started")
	return 0
}

func exists(pid int) bool { return agenttest.Exists(fmt.Sprint("/proc/", pid)) } // true of a zombie too

func TestVerifiedWorkIsCommitted(t *testing.T) {
	v := startVerifier(t)
	agenttest.Write(t, filepath.Join(v.Worktree, "new"), "a")
	passed := v.make("test")
	if passed.Status != 200 || passed.Output != "passed\n" || agenttest.Exists(filepath.Join(v.Worktree, "built")) {
		t.Fatalf("got %+v, or the command wrote to the worktree", passed)
	}
	if got := v.post(v.Worktree, "", "git", "status", "--short"); got.Status != 200 || got.Output != "?? new\n" || got.Manifest != passed.Manifest {
		t.Errorf("git status: %+v", got)
	}
	if got := v.make("fail"); got.Status != 422 || !strings.Contains(got.Output, "broken") || got.Error == "" || got.Manifest != passed.Manifest {
		t.Errorf("a failure: %+v", got)
	}
	if left, _ := os.ReadDir(v.scratch); len(left) > 0 {
		t.Errorf("snapshots are left: %v", left)
	}

	commit := agent(t, []string{"OPEN_PILOT_REPO_PATH=" + v.Path}, "git", "commit", "--manifest", passed.Manifest)
	commit.Dir = v.Worktree
	if output, err := commit.CombinedOutput(); string(output) != agenttest.Git(t, v.Worktree, "log", "--format=%H", "--", "new")+"\n" || err != nil {
		t.Errorf("commit: %s, %v", output, err)
	}
}

func TestVerifierRefusals(t *testing.T) {
	v := startVerifier(t)
	expect := func(got verdict, status int, cause string) {
		t.Helper()
		if got.Status != status || !strings.Contains(got.Error, cause) {
			t.Errorf("got %+v, want %d and %q", got, status, cause)
		}
	}
	expect(v.post(v.Worktree, "", "sh", "check"), 400, "OPEN_PILOT_DENIED_COMMANDS")
	expect(v.post(v.Path, "", "make", "test"), 400, "not a managed worktree")
	expect(v.make("meddle"), 422, "changed while the command ran")
	agenttest.Must(t, os.Symlink("README", filepath.Join(v.Worktree, "link")))
	expect(v.make("test"), 422, "link is a symlink")
}

func TestVerifierDeniesByDefault(t *testing.T) {
	if got := startVerifier(t, "OPEN_PILOT_COMMAND_POLICY_MODE=").make("test"); got.Status != 400 || got.Manifest != "" {
		t.Errorf("got %+v", got)
	}
}

func TestOutputIsCapped(t *testing.T) {
	got := startVerifier(t, "SWITCHYARD_VERIFIER_OUTPUT_BYTES=4").make("flood")
	if got.Status != 200 || !got.Truncated || got.Output != "y\ny\n\n[output truncated: 99996 more bytes]\n" {
		t.Errorf("got %+v", got)
	}
}

func TestCommandsSeeNoSecretAndNoRepository(t *testing.T) {
	secret := rand.Text()
	got := startVerifier(t, "GITEA_TOKEN="+secret).make("environment")
	if !strings.Contains(got.Output, "GOPROXY=off") || strings.Contains(got.Output, secret) || strings.Contains(got.Output, "\n.git\n") {
		t.Errorf("got %+v", got)
	}
}

func TestRequestsRunOneAtATime(t *testing.T) {
	v := startVerifier(t)
	var requests sync.WaitGroup
	for range 4 {
		requests.Go(func() {
			if got := v.make("alone"); got.Status != 200 {
				t.Errorf("got %+v", got)
			}
		})
	}
	requests.Wait()
}

func TestEscapedProcessesAreKilledAndNoOthers(t *testing.T) {
	v := startVerifier(t)
	agenttest.Must(t, exec.Command("make", "-C", v.Worktree, "daemon", "NOTES="+v.notes).Run())
	bystander, err := os.FindProcess(v.sleeper())
	agenttest.Must(t, err)
	t.Cleanup(func() { _ = bystander.Kill() })
	agenttest.Must(t, os.Remove(filepath.Join(v.notes, "pid")))

	if got := v.make("daemon"); got.Status != 200 || exists(v.sleeper()) {
		t.Errorf("got %+v, or the sleeper is still there", got)
	}
	if state := agenttest.Read(t, fmt.Sprintf("/proc/%d/stat", bystander.Pid)); strings.Contains(state, ") Z ") {
		t.Error("the sleeper that was started without the verifier should live on")
	}
}

func TestTimeLimitCannotBeRaisedByARequest(t *testing.T) {
	v := startVerifier(t, "OPEN_PILOT_COMMAND_TIMEOUT=2s")
	got := v.post(v.Worktree, "5m", "make", "hang", "NOTES="+v.notes)
	if got.Status != 422 || !strings.Contains(got.Error, "time limit of 2s") || exists(v.sleeper()) {
		t.Errorf("got %+v, or the sleeper is still there", got)
	}
}

func TestAClientThatLeavesEndsItsRequest(t *testing.T) {
	v := startVerifier(t)
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	body := fmt.Sprintf(`{"command": ["make", "hang", "NOTES=%s"], "workdir": %q}`, v.notes, v.Worktree)
	request, err := http.NewRequestWithContext(ctx, "POST", v.url, strings.NewReader(body))
	agenttest.Must(t, err)
	go func() { _, _ = http.DefaultClient.Do(request) }()
	sleeper, began := v.sleeper(), time.Now()
	leave()
	if got := v.make("test"); got.Status != 200 || exists(sleeper) || time.Since(began) > 45*time.Second {
		t.Errorf("the next request got %+v, or the sleeper ran on", got)
	}
}

func TestStoppingTheVerifierEndsTheRequest(t *testing.T) {
	v := startVerifier(t)
	answered := make(chan verdict)
	go func() { answered <- v.make("hang") }()
	sleeper := v.sleeper()
	v.stop()
	if got := <-answered; got.Status != 422 || exists(sleeper) || !v.process.ProcessState.Success() {
		t.Errorf("got %+v and %v, or the sleeper is still there", got, v.process.ProcessState)
	}
}

func TestAFullLineIsRefusedAndAStopCancelsIt(t *testing.T) {
	const places, extra = 64, 3
	v := startVerifier(t)
	running, answered := make(chan verdict), make(chan verdict, places+extra)
	go func() { running <- v.make("hang") }()
	v.sleeper()
	for range places - 1 + extra {
		go func() { answered <- v.make("test") }()
	}
	// Nothing else is answered while the first request runs, so after these the line is full.
	for range extra {
		if got := <-answered; got.Status != 503 || !strings.Contains(got.Error, "try again later") {
			t.Errorf("beyond the line: %+v", got)
		}
	}
	v.stop()
	<-running
	for range places - 1 {
		if got := <-answered; got.Status != 408 || got.Output != "" || got.Manifest != "" {
			t.Errorf("in the line: %+v", got)
		}
	}
}
