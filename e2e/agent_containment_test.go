package e2e

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"switchgate/e2e/harness"
	"switchgate/internal/agent/agenttest"
	"switchgate/internal/testhost"
)

func TestSwitchyardExampleContainsItsAgents(t *testing.T) {
	t.Parallel()
	s := layOutSwitchyard(t)
	s.install()
	for name, check := range map[string]func(*switchyard){
		"front": checkExampleFront, "mounts": checkMountMatrix, "secrets": checkAgentSecrets,
		"verifier network": checkVerifierHasNoWayOut, "entrypoint": checkEntrypointMounts,
	} {
		t.Run(name, func(t *testing.T) { check(s.with(t)) })
	}
}

func checkExampleFront(s *switchyard) {
	web := endpoint{s.t, s.From(testhost.Proxy), harness.Web, http.Header{"Remote-User": {"operator"}}}
	if got := web.call("GET", "/cgi-bin/user", ""); got.status != http.StatusUnauthorized {
		s.t.Errorf("without the hop token: %+v", got)
	}
	web.header.Set("X-Switchyard-Proxy-Token", s.Token)
	if got := web.call("GET", "/cgi-bin/user", ""); got.body != "operator\n" {
		s.t.Errorf("from the proxy: %+v", got)
	}
	if harness.Visit(s.From(testhost.Stranger), harness.Web).Connected {
		s.t.Error("a stranger connects")
	}
}

func checkMountMatrix(s *switchyard) {
	for path, writers := range map[string]string{
		"/workspace/probe":                      "api",
		"/workspace/.git/probe":                 "api",
		taskWorktree + "/probe":                 "api opencode",
		"/home/opencode/.config/opencode/probe": "opencode",
		"/run/secrets/OPENCODE_SERVER_PASSWORD": "",
		"/usr/local/bin/switchgate-agent":       "",
	} {
		for _, service := range []string{"api", "opencode", "verifier"} {
			got := s.in(service, "touch "+path)
			if want := strings.Contains(writers, service); (got.Status == 0) != want {
				s.t.Errorf("%s writes %s: %v", service, path, got)
			} else if !want && strings.HasPrefix(path, "/workspace") && !strings.Contains(got.Stderr, "Read-only file system") {
				s.t.Errorf("%s fails on %s for another reason: %v", service, path, got)
			}
		}
	}
	for _, service := range []string{"opencode", "verifier"} {
		if got := s.mustIn(service, "ls -A /workspace"); got != ".git\n.open-pilot-worktrees" {
			s.t.Errorf("%s sees %q", service, got)
		}
	}
}

func checkAgentSecrets(s *switchyard) {
	if !strings.Contains(s.Run("docker", "inspect", exampleContainer("api")), s.password) {
		s.t.Error("docker inspect should show a secret that is passed in `environment:`")
	}
	if !strings.Contains(s.mustIn("opencode", "cat /proc/$(pidof sleep)/environ"), "OPENCODE_SERVER_PASSWORD="+s.password+"\x00") {
		s.t.Error("the entrypoint did not export the password")
	}
	shown := s.Shell(`docker inspect "$@"; docker logs "$1" 2>&1; docker logs "$2" 2>&1`, exampleContainer("opencode"), exampleContainer("verifier"))
	for _, secret := range s.secrets {
		if strings.Contains(shown, secret) {
			s.t.Error("docker inspect or docker logs shows a secret for an agent")
		}
	}
}

func checkVerifierHasNoWayOut(s *switchyard) {
	reaches := func(service, address string) bool {
		conn, err := s.FromContainer(exampleContainer(service)).Dial("tcp", address, 500*time.Millisecond)
		return err == nil && conn.Close() == nil
	}
	for _, place := range []testhost.Place{testhost.LAN, testhost.Server} {
		listener, err := s.From(place).Listen("0.0.0.0:11435")
		agenttest.Must(s.t, err)
		defer listener.Close()
	}
	for _, address := range []string{"192.168.77.66:11435", harness.Model, harness.WebContainer} {
		if api, verifier := reaches("api", address), reaches("verifier", address); !api || verifier {
			s.t.Errorf("%s: the API connects: %v; the verifier connects: %v", address, api, verifier)
		}
	}
	gateway := s.Run("docker", "network", "inspect", "--format", "{{(index .IPAM.Config 0).Gateway}}", "switchyard_verification")
	if reaches("verifier", gateway+":11435") {
		s.t.Error("the verifier reaches the host")
	}
	if verifier := s.fromAPI(exampleContainer("verifier"), "verification", "8090"); reaches("opencode", verifier.address) {
		s.t.Error("OpenCode reaches the verifier")
	}
}

// checkEntrypointMounts starts the entrypoint as root, as Switchyard's own Compose file does.
func checkEntrypointMounts(s *switchyard) {
	run := func(options string) testhost.Result {
		return s.Try("sh", "-c", `docker run --rm --network none --cap-drop ALL --cap-add CHOWN --cap-add SETUID --cap-add SETGID \
			-e OPENCODE_RUNTIME_UID=10001 -e OPENCODE_RUNTIME_GID=10001 -v /usr/local/bin/switchgate-agent:/agent:ro \
			-v /srv/root-start/config:/home/opencode/.config/opencode -v /srv/root-start/data:/home/opencode/.local/share/opencode \
			-v /home/opencode/.cache -v /srv/root-start/secrets:/secrets:`+options+` busybox:local \
			/agent entrypoint --opencode --secrets /secrets -- sh -c 'id -u; id -G; touch ~/.cache/a; grep CapPrm /proc/self/status'`)
	}
	s.WriteFile("/srv/root-start/secrets/OPENCODE_SERVER_PASSWORD", s.password, 0o600)
	s.WriteFile("/srv/root-start/data/auth.json", "{}", 0o600)
	s.Shell("cd /srv/root-start; mkdir config; chown -R 10001:10001 *")
	if got := run("ro"); got.Status != 0 || got.Stdout != "10001\n10001\nCapPrm:\t0000000000000000\n" || got.Stderr != "" {
		s.t.Fatalf("with safe mounts: %v", got)
	}
	if got := run("rw"); got.Status != 1 || !strings.Contains(got.Stderr, "mounted writable") {
		s.t.Errorf("with writable secrets: %v", got)
	}
	for _, path := range []string{"config", "data/auth.json", "secrets/OPENCODE_SERVER_PASSWORD"} {
		s.Shell(`chown 1500 /srv/root-start/$1; chmod go+r /srv/root-start/$1`, path)
		got := run("ro")
		if owner := s.Run("stat", "-c", "%u", "/srv/root-start/"+path); got.Status != 1 || !strings.Contains(got.Stderr, "1500") || owner != "1500" {
			s.t.Errorf("with another user's %s, now owned by %s: %v", path, owner, got)
		}
		s.Run("chown", "10001", "/srv/root-start/"+path)
	}
}
