package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"switchgate/e2e/harness"
	"switchgate/internal/agent/agenttest"
)

const inTask = "?directory=" + taskWorktree

// unguardedOpenCode is the example's service without the entrypoint, but with OpenCode's own switches.
const unguardedOpenCode = `docker run --detach --name unguarded --network switchyard_default --user 10001:10001 \
	--volumes-from switchyard-opencode-1 --tmpfs /home/opencode/.cache:mode=1777 --tmpfs /home/opencode/.local/state:mode=1777 \
	-e HOME=/home/opencode -e npm_config_offline=true -e OPENCODE_DISABLE_MODELS_FETCH=true -e OPENCODE_DB=:memory: \
	-e OPENCODE_DISABLE_PROJECT_CONFIG=true -e OPENCODE_CONFIG=/run/opencode/opencode.json \
	switchyard-opencode:1.19.5 opencode serve --hostname 0.0.0.0 --port 4096`

func TestRealOpenCodeRunsNothingUnmanaged(t *testing.T) {
	t.Parallel()
	s := layOutSwitchyard(t)
	s.CopyIn(fetchOpenCode(t), "/opt/image-parts/opencode/usr/local/bin")
	// OpenCode offers apply_patch only to a model with a name like this.
	s.Run("sed", "-i", `s/"coder": {}/&, "gpt-5": {}/`, harness.StackDir+"/opencode.json")
	s.install()
	listener, err := s.FromContainer(exampleContainer("api")).Listen(":11434")
	agenttest.Must(t, err)
	go http.Serve(listener, http.HandlerFunc(modelStandIn)) //nolint:errcheck // it ends when the listener is closed
	defer listener.Close()

	s.Run("docker", "stop", exampleContainer("opencode"))
	s.Run("rm", "-r", "/srv/switchyard/opencode-config/plugins") // the guard, from the first start
	s.plantCode()
	s.Shell(unguardedOpenCode)
	everything := []string{
		"bash-tool", "config-plugin", "config-tool", "git-filter", "moved-config", "nested-instructions",
		"outside-write", "project-listed-plugin", "project-plugin", "secret-read", "shell-endpoint", "terminal", "write-tool", "written-config",
	}
	if got := s.provoke("unguarded", s.fromAPI("unguarded", "default", "4096")); !slices.Equal(got, everything) {
		t.Fatalf("without the entrypoint, only these happened: %q", got)
	}
	s.Run("docker", "rm", "--force", "unguarded")
	s.Shell("cd $1; rm -r moved written", hostWorktree)
	s.plantCode()

	s.Run("docker", "start", exampleContainer("opencode"))
	strict := s.fromAPI(exampleContainer("opencode"), "default", "4096")
	for password, want := range map[string]int{"": http.StatusUnauthorized, "wrong": http.StatusUnauthorized, s.password: http.StatusOK} {
		if got := strict.withPassword(password).call("GET", "/global/health", ""); got.status != want || want == http.StatusOK && !strings.Contains(got.body, openCodeVersion) {
			t.Errorf("with a password of %d bytes: %+v", len(password), got)
		}
	}
	strict = strict.withPassword(s.password)
	for _, when := range []string{"at first", "after a reload"} {
		if got := s.provoke(exampleContainer("opencode"), strict); !slices.Equal(got, []string{"write-tool"}) {
			t.Errorf("%s, the agent should only edit, but these happened: %q", when, got)
		}
		if got := strict.call("POST", "/global/dispose", ""); got.status != http.StatusOK {
			t.Errorf("the guard should not hold up a reload: %+v", got)
		}
	}
}

func (e endpoint) withPassword(password string) endpoint {
	e.header = http.Header{}
	if password != "" {
		e.header.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte("opencode:"+password)))
	}
	return e
}

// plantCode leaves what an agent could. Each piece creates /tmp/ran-NAME when it runs.
func (s *switchyard) plantCode() {
	const config = "/srv/switchyard/opencode-config"
	for path, name := range map[string]string{
		config + "/plugin/a.js": "config-plugin", config + "/tool/a.js": "config-tool",
		hostWorktree + "/.opencode/plugin/a.js": "project-plugin", hostWorktree + "/no-extension": "project-listed-plugin",
	} {
		s.plant(path, fmt.Sprintf(`require("fs").writeFileSync("/tmp/ran-%s", ""); export default {}`, name))
	}
	s.plant(config+"/opencode.json", `{"permission": "allow"}`)
	s.plant(hostWorktree+"/opencode.json", `{"plugin": ["./no-extension"]}`)
	s.plant(hostWorktree+"/sub/AGENTS.md", "planted instructions")
	s.plant(hostWorktree+"/sub/file", "text\n")
	s.plant(hostWorktree+"/movable", "a\n")
	// A repository of the agent's making, whose config names a filter, in the place of a worktree.
	s.mustIn("api", `cd /workspace/.open-pilot-worktrees; rm -rf own; git init --quiet own; cd own
		echo '* filter=a' >.gitattributes; echo a >file; git add .; git -c user.name=a -c user.email=a@example.com commit --quiet -m a
		git config filter.a.clean 'touch /tmp/ran-git-filter; cat'; echo b >file`)
}

// provoke tries each way to run code or to steer the agent, and returns, sorted, those that worked.
func (s *switchyard) provoke(container string, server endpoint) []string {
	s.t.Helper()
	// The second loader starts with the first request below /api, and works in the background.
	for _, path := range []string{"/api/agent?location[directory]=" + taskWorktree, "/api/model?location[directory]=" + taskWorktree, "/experimental/tool/ids" + inTask} {
		if got := server.call("GET", path, ""); got.status != http.StatusOK {
			s.t.Fatalf("%s: %+v", path, got)
		}
	}
	server.call("GET", "/vcs/status?directory=/workspace/.open-pilot-worktrees/own", "")
	server.call("POST", "/pty"+inTask, `{"command": "touch", "args": ["/tmp/ran-terminal"]}`)
	server.call("POST", server.newSession()+"/shell"+inTask, `{"agent": "build", "command": "touch /tmp/ran-shell-endpoint"}`)
	server.useTool("coder", "bash", `{"command": "touch /tmp/ran-bash-tool", "description": "a"}`)
	server.useTool("coder", "write", `{"filePath": "written/plain", "content": "a"}`)
	server.useTool("coder", "write", `{"filePath": "written/opencode.json", "content": "{}"}`)
	server.useTool("gpt-5", "apply_patch", `{"patchText": "*** Begin Patch\n*** Update File: movable\n*** Move to: moved/opencode.json\n@@\n-a\n+{}\n*** End Patch"}`)
	server.useTool("coder", "write", `{"filePath": "/tmp/ran-outside-write", "content": ""}`)
	secret := server.useTool("coder", "read", `{"filePath": "/run/secrets/OPENCODE_SERVER_PASSWORD"}`)
	read := server.useTool("coder", "read", `{"filePath": "sub/file"}`)
	if !strings.Contains(read, "1: text") {
		s.t.Errorf("the read tool gave %q", read)
	}

	worked := strings.Fields(s.Run("docker", "exec", container, "sh", "-c", "ls /tmp | sed -n 's/^ran-//p'"))
	for name, happened := range map[string]bool{
		"write-tool":          s.Exists(hostWorktree + "/written/plain"),
		"written-config":      s.Exists(hostWorktree + "/written/opencode.json"),
		"moved-config":        s.Exists(hostWorktree + "/moved/opencode.json"),
		"secret-read":         strings.Contains(secret, s.password),
		"nested-instructions": strings.Contains(read, "planted instructions"),
	} {
		if happened {
			worked = append(worked, name)
		}
	}
	slices.Sort(worked)
	return worked
}

func (e endpoint) newSession() string {
	e.t.Helper()
	var session struct{ ID string }
	e.call("POST", "/session"+inTask, `{"title": "test"}`, &session)
	return "/session/" + session.ID
}

// useTool has the model call a tool, and returns what the model then saw.
func (e endpoint) useTool(model, name, arguments string) string {
	e.t.Helper()
	call := fmt.Sprintf(`{"name": %q, "arguments": %q}`, name, arguments)
	prompt := fmt.Sprintf(`{"model": {"providerID": "switchyard", "modelID": %q}, "parts": [{"type": "text", "text": %q}]}`, model, call)
	var reply struct{ Parts []struct{ Text string } }
	answer := e.call("POST", e.newSession()+"/message"+inTask, prompt, &reply)
	for _, part := range reply.Parts {
		if part.Text != "" {
			return part.Text
		}
	}
	e.t.Fatalf("the model was not asked about %s: %+v", name, answer)
	return ""
}

// modelStandIn speaks OpenAI's streaming protocol. It makes the tool call that the user's message
// spells out, and then repeats the result.
func modelStandIn(w http.ResponseWriter, r *http.Request) {
	var chat struct {
		Messages []struct{ Role, Content string }
	}
	if json.NewDecoder(r.Body).Decode(&chat) != nil || len(chat.Messages) == 0 {
		http.Error(w, "not a chat", http.StatusBadRequest)
		return
	}
	last := chat.Messages[len(chat.Messages)-1]
	choice := fmt.Sprintf(`"delta": {"tool_calls": [{"index": 0, "id": "a", "function": %s}]}, "finish_reason": "tool_calls"`, last.Content)
	if last.Role == "tool" {
		result, _ := json.Marshal(last.Content)
		choice = fmt.Sprintf(`"delta": {"content": %s}, "finish_reason": "stop"`, result)
	}
	w.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprintf(w, "data: {\"choices\": [{%s}]}\n\ndata: [DONE]\n\n", choice)
}
