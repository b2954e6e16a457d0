package preflight_test

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"switchgate/internal/output/finding"
	"switchgate/internal/pipeline/compile"
	"switchgate/preflight"
)

// stack is a stack's directory, inside a private root.
type stack struct {
	t      testing.TB
	dir    string
	secret string // what @SECRET@ stands for
	input  compile.Input
}

// edit changes a stack.
type edit func(*stack)

// lay writes out a stack from testdata, and applies the edits.
func lay(t testing.TB, name string, edits ...edit) *stack {
	t.Helper()
	root, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	s := &stack{t: t, dir: filepath.Join(root, "stack"), secret: "k9" + rand.Text() + "q7z3x5w1"}
	s.input.EnvFile = filepath.Join(s.dir, ".env")
	must(t, os.Chmod(root, 0o700))
	archive, err := txtar.ParseFile(filepath.Join("testdata", name+".txtar"))
	must(t, err)
	for _, f := range archive.Files {
		if f.Name == "setup" {
			shell(string(f.Data))(s)
		} else {
			file(f.Name, string(f.Data))(s)
		}
	}
	for _, apply := range edits {
		apply(s)
	}
	return s
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (s *stack) fill(text string) string {
	uid, gid := os.Getuid(), os.Getgid()
	if uid == 0 {
		uid, gid = 1500, 1500
	}
	return strings.NewReplacer("@SECRET@", s.secret, "@ROOT@", filepath.Dir(s.dir), "@UID@", strconv.Itoa(uid), "@GID@", strconv.Itoa(gid)).Replace(text)
}

func (s *stack) read(name string) string {
	data, err := os.ReadFile(filepath.Join(s.dir, name))
	must(s.t, err)
	return string(data)
}

func file(name, content string) edit {
	return func(s *stack) {
		path, mode := filepath.Join(s.dir, name), os.FileMode(0o644)
		if name == ".env" {
			mode = 0o600
		}
		must(s.t, os.MkdirAll(filepath.Dir(path), 0o755))
		must(s.t, os.WriteFile(path, []byte(s.fill(content)), mode))
	}
}

// env replaces or adds KEY=value lines. A bare KEY removes it.
func env(lines ...string) edit {
	return func(s *stack) {
		kept := strings.Split(strings.TrimSuffix(s.read(".env"), "\n"), "\n")
		for _, line := range lines {
			key, _, assigned := strings.Cut(line, "=")
			kept = slices.DeleteFunc(kept, func(old string) bool { return strings.HasPrefix(old, key+"=") })
			if assigned {
				kept = append(kept, line)
			}
		}
		file(".env", strings.Join(kept, "\n")+"\n")(s)
	}
}

func appendEnv(text string) edit { return func(s *stack) { file(".env", s.read(".env")+text)(s) } }

func overlay(yaml string) edit { return file("switchgate.yaml", yaml) }

// service merges attributes, and then any further top-level lines, into the stack.
func service(name, attributes string, more ...string) edit {
	return overlay(fmt.Sprintf("services:\n  %s: {%s}\n%s", name, attributes, strings.Join(more, "\n")))
}

func shell(script string) edit {
	return func(s *stack) {
		command := exec.Command("sh", "-ec", "umask 022\n"+s.fill(script))
		command.Dir, command.Env = s.dir, []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
		if output, err := command.CombinedOutput(); err != nil {
			s.t.Fatalf("%s: %v: %s", script, err, output)
		}
	}
}

func all(edits ...edit) edit {
	return func(s *stack) {
		for _, apply := range edits {
			apply(s)
		}
	}
}

func asRoot(s *stack) {
	if os.Getuid() != 0 {
		s.t.Skip("needs root")
	}
}

func installing(s *stack) { s.input.Installing = true }

func (s *stack) load() (*compile.Deployment, finding.List) {
	return compile.Load(s.t.Context(), s.input)
}

// check returns the findings of Load and of Audit, which must be complete and show no secret.
func (s *stack) check() (loaded, audited finding.List) {
	s.t.Helper()
	deployment, loaded := s.load()
	if deployment != nil {
		audited = preflight.Audit(s.t.Context(), deployment)
	}
	for _, f := range slices.Concat(loaded, audited) {
		if f.Message == "" || f.Fix == "" || strings.Contains(strings.ToUpper(fmt.Sprint(f)), s.secret[4:16]) {
			s.t.Errorf("incomplete, or shows the secret: %+v", f)
		}
	}
	return loaded, audited
}

func (s *stack) findings() finding.List {
	s.t.Helper()
	return slices.Concat(s.check())
}

// describe gives the rule and place of each finding.
func describe(findings finding.List) []string {
	lines := []string{}
	for _, f := range findings {
		lines = append(lines, fmt.Sprintf("%s %s:%d", f.Rule, filepath.Base(f.File), f.Line))
	}
	return lines
}
