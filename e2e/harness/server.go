// Package harness puts the real switchgate binaries and the example stack on a test host, and
// observes the result from outside. The end-to-end tests, the benchmarks and the demo share it.
package harness

import (
	"crypto/rand"
	"encoding/hex"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"switchgate/internal/testhost"
)

// Where the example stack is on the server.
const (
	StackDir = "/opt/stack"
	EnvFile  = StackDir + "/.env"
)

// modelUnit stands in for a model server that listens on every address. It serves its own copy
// of the example's pages, so that tests may break or remove the stack's.
const modelUnit = `[Service]
ExecStart=busybox httpd -f -h /opt/model -p 0.0.0.0:11435
`

// Server is a test host with switchgate's commands on its PATH.
type Server struct {
	*testhost.Host
	Token string // the hop token in the example's .env

	t testhost.TB
}

// Up boots a server with the commands, the example stack's files and the model server.
// No installer has run, and no container is running.
func Up(t testhost.TB) *Server {
	t.Helper()
	s := UpEmpty(t)
	s.LayOutExample()
	return s
}

// UpEmpty boots a server with the commands alone.
func UpEmpty(t testhost.TB) *Server {
	t.Helper()
	s := UpBare(t)
	s.installBinaries()
	return s
}

// UpBare boots a server with nothing of switchgate's, for a test that installs it as a user would.
func UpBare(t testhost.TB) *Server {
	t.Helper()
	return &Server{Host: testhost.Up(t), t: t}
}

// With returns a handle on the same server that fails t, for use in a subtest.
func (s *Server) With(t testhost.TB) *Server {
	return &Server{Host: s.Host.With(t), Token: s.Token, t: t}
}

// SetEnv sets one key of the example's .env, written as given.
func (s *Server) SetEnv(key, value string) {
	s.t.Helper()
	lines := strings.Split(strings.TrimSuffix(s.ReadFile(EnvFile), "\n"), "\n")
	if i := slices.IndexFunc(lines, func(line string) bool { return strings.HasPrefix(line, key+"=") }); i >= 0 {
		lines[i] = key + "=" + value
	} else {
		lines = append(lines, key+"="+value)
	}
	s.WriteFile(EnvFile, strings.Join(lines, "\n")+"\n", 0o600)
}

// SetPeer makes address the example's proxy, in both of the keys that name it.
func (s *Server) SetPeer(address string) {
	s.t.Helper()
	s.SetEnv("SWITCHYARD_TAILSCALE_PROXY_IPV4", address)
	s.SetEnv("SWITCHYARD_WEB_TRUSTED_PROXY_CIDR", address+"/32")
}

// Compose runs plain `docker compose` on the example, which must succeed.
func (s *Server) Compose(args ...string) string {
	s.t.Helper()
	return s.Run(append([]string{"docker", "compose", "--project-directory", StackDir}, args...)...)
}

// Eventually fails the test unless holds returns true within a minute.
func (s *Server) Eventually(what string, holds func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Fatalf("timed out waiting until %s", what)
		}
	}
}

// LayOutExample adds the example stack's files, a private .env and the model server.
func (s *Server) LayOutExample() {
	s.t.Helper()
	s.CopyIn(s.exampleDir(), StackDir)

	token := make([]byte, 32)
	_, _ = rand.Read(token) // it never fails
	s.Token = hex.EncodeToString(token)
	s.WriteFile(EnvFile, s.ReadFile(EnvFile+".example"), 0o600)
	s.SetEnv("SWITCHYARD_REVERSE_PROXY_TOKEN", s.Token)
	s.SetEnv("BUSYBOX_IMAGE", "busybox:local")
	s.StartModel()
}

// StartModel starts the model server that the example expects on its host.
func (s *Server) StartModel() {
	s.t.Helper()
	s.CopyIn(filepath.Join(s.exampleDir(), "www"), "/opt/model")
	// `systemctl enable` would cost a daemon-reload, and a unit that was never loaded needs none.
	s.WriteFile("/usr/lib/systemd/system/model.service", modelUnit, 0o644)
	s.Shell(`ln -s ../model.service /usr/lib/systemd/system/multi-user.target.wants/
		systemctl start model.service`)
	s.Eventually("the model server answers", func() bool {
		return Visit(s.From(testhost.Server), "127.0.0.1:11435").SeenAs != ""
	})
}

func (s *Server) exampleDir() string {
	s.t.Helper()
	root, err := CheckoutRoot()
	s.check("find the example", err)
	return filepath.Join(root, "deploy", "examples", "minimal")
}

func (s *Server) check(action string, err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatalf("%s: %v", action, err)
	}
}
