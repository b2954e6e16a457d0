package e2e

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"switchgate/e2e/harness"
	"switchgate/internal/agent/agenttest"
	"switchgate/internal/testhost"
)

// The example's workspace, and the worktree that the tests add to it.
const (
	hostWorkspace = "/srv/switchyard/workspace"
	hostWorktree  = hostWorkspace + "/.open-pilot-worktrees/task"
	taskWorktree  = "/workspace/.open-pilot-worktrees/task"
	forgeAddress  = "127.0.0.1:3443" // in the api container
)

// standInImages makes the example's images from the server's own packages. The API's stand-in shows
// who it was told the user is. OpenCode and Go are real, if a test has put them in /opt/image-parts.
const standInImages = `
mkdir /opt/base && cd /opt/base
docker export "$(docker create busybox:local)" | tar --extract
for program in /usr/bin/{git,make} /usr/lib/git-core/git-remote-https; do
	{ echo $program; ldd $program | grep -o '/[^ ]*'; } | xargs cp --dereference --parents --target-directory=.
done
cp --dereference --parents /lib/*/lib{pthread.so.0,dl.so.2,m.so.6,gcc_s.so.1,util.so.1} .
ln -s ../../bin/git usr/lib/git-core/git
mkdir -p stand-in/cgi-bin
printf '%s\n' '#!/bin/sh' 'echo; echo "$HTTP_REMOTE_USER"' >stand-in/cgi-bin/user
chmod +x stand-in/cgi-bin/user
printf '%s\n' '#!/bin/sh' 'exec sleep inf' >bin/opencode
chmod +x bin/opencode
import() {
	mkdir -p /opt/image-parts/$1 && cp --archive --link . /opt/image-parts/$1
	tar --create --directory /opt/image-parts/$1 . |
		docker import --change "CMD $3" --change 'ENV PATH=/usr/local/bin:/usr/local/go/bin:/usr/bin:/bin' - $2
}
import api api-stand-in:1.0.0 '["httpd", "-f", "-p", "8080", "-h", "/stand-in"]'
import postgres postgres-stand-in:1.0.0 '["httpd", "-f"]'
import verifier switchyard-verifier:1.0.0 '["sh"]'
import opencode switchyard-opencode:1.19.5 '["sh"]'
`

// prepareWorkspace follows docs/agent.md, but for the clone.
const prepareWorkspace = `
umask 077
install -d -m 755 /srv/switchyard
git init --quiet --initial-branch=main /srv/switchyard/workspace && cd /srv/switchyard/workspace
git -c user.name=test -c user.email=test@example.com commit --quiet --allow-empty --message=Start
mkdir .open-pilot-worktrees
echo switchyard-managed-worktree-root >.open-pilot-worktrees/.switchyard-managed
mkdir ../opencode-secrets
sed -n 's/^OPENCODE_SERVER_PASSWORD=//p' /opt/stack/.env >../opencode-secrets/server-password
chown -R 10001:10001 . ../opencode-secrets
`

// switchyard is a server with deploy/examples/switchyard laid out.
type switchyard struct {
	*harness.Server
	t        *testing.T
	password string   // OpenCode's
	secrets  []string // all of the .env's
}

func layOutSwitchyard(t *testing.T) *switchyard {
	s := &switchyard{Server: harness.UpEmpty(t), t: t, password: rand.Text()}
	root, err := harness.CheckoutRoot()
	agenttest.Must(t, err)
	s.CopyIn(filepath.Join(root, "deploy/examples/switchyard"), harness.StackDir)
	s.WriteFile(harness.EnvFile, s.ReadFile(harness.EnvFile+".example"), 0o600)
	s.Token = rand.Text() + rand.Text()
	for key, secret := range map[string]string{
		"SWITCHYARD_REVERSE_PROXY_TOKEN": s.Token, "OPENCODE_SERVER_PASSWORD": s.password,
		"SWITCHYARD_CONTROL_API_TOKEN": rand.Text(), "POSTGRES_PASSWORD": rand.Text(),
	} {
		s.SetEnv(key, secret)
		s.secrets = append(s.secrets, secret)
	}
	s.SetEnv("NGINX_IMAGE", "nginx:local")
	s.SetEnv("SWITCHYARD_API_IMAGE", "api-stand-in:1.0.0")
	s.SetEnv("POSTGRES_IMAGE", "postgres-stand-in:1.0.0")
	s.Shell(prepareWorkspace)
	return s
}

func (s *switchyard) install() {
	s.t.Helper()
	s.Shell(standInImages)
	for _, command := range []string{"production-config-check", "install-web-gate", "install-systemd"} {
		if outcome := s.Switchgate(command); !outcome.OK {
			s.t.Fatalf("%s: %v\n%s", command, outcome.Findings, s.Try("sh", "-c", "tail /var/lib/switchgate/switchyard/*.out /var/lib/switchgate/switchyard/*.log").Stdout)
		}
	}
	s.mustIn("api", "git -C /workspace worktree add --quiet -b task "+taskWorktree)
}

func (s *switchyard) with(t *testing.T) *switchyard {
	return &switchyard{s.With(t), t, s.password, s.secrets}
}

func exampleContainer(service string) string { return "switchyard-" + service + "-1" }

// in runs a shell script in a service's container, as its user.
func (s *switchyard) in(service, script string) testhost.Result {
	s.t.Helper()
	return s.Try("docker", "exec", exampleContainer(service), "sh", "-ec", script)
}

func (s *switchyard) mustIn(service, script string) string {
	s.t.Helper()
	return s.Run("docker", "exec", exampleContainer(service), "sh", "-ec", script)
}

// plant writes a file on the server as the runtime user would have.
func (s *switchyard) plant(path, content string) {
	s.t.Helper()
	s.WriteFile(path, content, 0o644)
	s.Run("chown", "-R", "10001:10001", "/srv/switchyard/opencode-config", "/srv/switchyard/opencode-data", hostWorktree)
}

// endpoint is an HTTP server as one network of the test host sees it.
type endpoint struct {
	t       *testing.T
	from    *testhost.Network
	address string
	header  http.Header
}

// fromAPI returns a container's port on one of the stack's networks, as the API sees it.
func (s *switchyard) fromAPI(container, network, port string) endpoint {
	s.t.Helper()
	address := s.Run("docker", "inspect", "--format", `{{(index .NetworkSettings.Networks "switchyard_`+network+`").IPAddress}}`, container)
	e := endpoint{s.t, s.FromContainer(exampleContainer("api")), address + ":" + port, http.Header{}}
	s.Eventually(container+" answers", func() bool {
		_, err := e.send(time.Second, "GET", "/healthz", "")
		return err == nil
	})
	return e
}

type httpAnswer struct {
	status int
	body   string
}

func (e endpoint) send(timeout time.Duration, method, path, body string) (httpAnswer, error) {
	request, err := http.NewRequestWithContext(e.t.Context(), method, "http://"+e.address+path, strings.NewReader(body))
	if err != nil {
		return httpAnswer{}, err
	}
	request.Header = e.header.Clone()
	request.Header.Set("Content-Type", "application/json")
	dial := func(context.Context, string, string) (net.Conn, error) {
		return e.from.Dial("tcp", e.address, time.Second)
	}
	response, err := (&http.Client{Timeout: timeout, Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}).Do(request)
	if err != nil {
		return httpAnswer{}, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return httpAnswer{response.StatusCode, string(text)}, err
}

// call must get an answer of some status, and decodes it into each of targets.
func (e endpoint) call(method, path, body string, targets ...any) httpAnswer {
	e.t.Helper()
	answer, err := e.send(10*time.Minute, method, path, body)
	agenttest.Must(e.t, err)
	for _, target := range targets {
		if err := json.Unmarshal([]byte(answer.body), target); err != nil {
			e.t.Fatalf("%s %s: %v in %+v", method, path, err, answer)
		}
	}
	return answer
}

// outputOf runs a program of this machine.
func outputOf(t *testing.T, name string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	command := exec.Command(name, args...)
	command.Stderr = &stderr
	output, err := command.Output()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s", name, args, err, &stderr)
	}
	return strings.TrimSpace(string(output))
}
