package release

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/compose-spec/compose-go/v2/types"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/rogpeppe/go-internal/txtar"
	"go.yaml.in/yaml/v4"

	"switchgate/e2e/harness"
	"switchgate/envfile"
	"switchgate/internal/output/finding"
	"switchgate/internal/pipeline/load/compose"
	"switchgate/internal/testhost"
)

const renderedFile = "rendered.json"

// everyKeyFiles are the fixture's Compose files, from the oldest reader's to the newest's.
var everyKeyFiles = []string{"compose.yaml", "compose5.yaml", "newest.yaml"}

// stackFolder holds a stack's files. A server gets them at the same path, since a rendering's paths are absolute.
type stackFolder string

func unpackStack(t *testing.T, archive *txtar.Archive) stackFolder {
	t.Helper()
	dir := t.TempDir()
	if err := txtar.Write(archive, dir); err != nil {
		t.Fatal(err)
	}
	return stackFolder(dir)
}

func everyKeyStack(t *testing.T) stackFolder {
	t.Helper()
	archive, err := txtar.ParseFile("testdata/every-key.txtar")
	if err != nil {
		t.Fatal(err)
	}
	return unpackStack(t, archive)
}

func stackOfOneFile(t *testing.T, text string) stackFolder {
	t.Helper()
	return unpackStack(t, txtar.Parse([]byte("-- .env --\n-- compose.yaml --\n"+text)))
}

func (s stackFolder) path(name string) string { return filepath.Join(string(s), name) }

func (s stackFolder) read(t *testing.T, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(s.path(name))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func (s stackFolder) tryLoad(t *testing.T, files ...string) (*compose.Model, finding.List) {
	t.Helper()
	env, _ := envfile.Parse(s.path(".env"), s.read(t, ".env"), envfile.Scope{})
	request := compose.Request{Env: env, Home: "/root"}
	for _, name := range files {
		request.Files = append(request.Files, s.path(name))
	}
	return compose.Load(t.Context(), request)
}

func (s stackFolder) load(t *testing.T, files ...string) *types.Project {
	t.Helper()
	model, findings := s.tryLoad(t, files...)
	if findings.Blocks() {
		t.Fatalf("%v cannot be loaded: %+v", files, findings)
	}
	return model.Project
}

func (s stackFolder) writeRendering(t *testing.T, project *types.Project) []byte {
	t.Helper()
	rendering, err := render(project)
	if err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(s.path(renderedFile), rendering, 0o600); err != nil {
		t.Fatal(err)
	}
	return rendering
}

func (s stackFolder) composeCommand(files []string, args ...string) testhost.Command {
	command := []string{"docker", "compose"}
	for _, name := range files {
		command = append(command, "--file", name)
	}
	return testhost.Command{Args: append(command, args...), Dir: string(s)}
}

// withEachCompose runs a test against both versions. known names the fixture's files that the version can read.
func withEachCompose(t *testing.T, test func(t *testing.T, server *harness.Server, known []string)) {
	t.Parallel()
	t.Run("2.26", func(t *testing.T) {
		test(t, harness.UpBare(t), everyKeyFiles[:1])
	})
	t.Run("5", func(t *testing.T) {
		server := harness.UpBare(t)
		server.UseCompose5()
		test(t, server, everyKeyFiles[:2])
	})
}

// modelByCompose returns what real Compose makes of some files. It asks for YAML, since Compose's JSON omits zero limits.
func modelByCompose(t *testing.T, server *harness.Server, stack stackFolder, files ...string) map[string]any {
	t.Helper()
	result := server.Exec(stack.composeCommand(files, "config"))
	if result.Status != 0 {
		t.Fatalf("Compose refuses %v: %s", files, result.Stderr)
	}
	var model map[string]any
	if err := yaml.Unmarshal([]byte(result.Stdout), &model); err != nil {
		t.Fatal(err)
	}
	for _, definition := range model["services"].(map[string]any) {
		service := definition.(map[string]any)
		// Compose still names these files after it has folded them into the labels.
		delete(service, "label_file")
		// Compose lists these keys in a random order.
		build, _ := service["build"].(map[string]any)
		keys, _ := build["ssh"].([]any)
		slices.SortFunc(keys, func(a, b any) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
	}
	return model
}

func TestComposeReadsARenderingAsItReadsTheOriginal(t *testing.T) {
	withEachCompose(t, func(t *testing.T, server *harness.Server, known []string) {
		stack := everyKeyStack(t)
		stack.writeRendering(t, stack.load(t, known...))
		server.CopyIn(string(stack), string(stack))

		original := modelByCompose(t, server, stack, known...)
		rendered := modelByCompose(t, server, stack, renderedFile)
		if diff := cmp.Diff(original, rendered); diff != "" {
			t.Errorf("-original +rendered:\n%s", diff)
		}
	})
}

// This sees what `docker compose config` does not print, and the keys that no Compose knows yet.
func TestARenderingLoadsAsTheSameProject(t *testing.T) {
	stack := everyKeyStack(t)
	original := stack.load(t, everyKeyFiles...)
	first := stack.writeRendering(t, original)
	rendered := stack.load(t, renderedFile)

	diff := cmp.Diff(original, rendered,
		cmpopts.IgnoreFields(types.Project{}, "ComposeFiles", "DisabledServices"),
		cmpopts.IgnoreUnexported(types.SecretConfig{}, types.ConfigObjConfig{}),
		// An empty command clears the image's, so it differs from none. No other empty list does.
		cmp.FilterPath(func(path cmp.Path) bool { return !isShellCommand(path) }, cmpopts.EquateEmpty()))
	if diff != "" {
		t.Errorf("-original +rendered:\n%s", diff)
	}
	second := stack.writeRendering(t, rendered)
	if !bytes.Equal(first, second) {
		t.Errorf("the same project renders differently:\n%s", cmp.Diff(string(first), string(second)))
	}
	if bytes.Contains(first, []byte("se$$ret")) {
		t.Error("the rendering holds the value of a secret's variable")
	}
}

func isShellCommand(path cmp.Path) bool {
	return path.Last().Type() == reflect.TypeFor[types.ShellCommand]()
}

func TestARenderingAddsNoHookToAWatchRule(t *testing.T) {
	stack := stackOfOneFile(t, "services: {app: {build: ., develop: {watch: [{path: ., action: rebuild}]}}}")
	rendering := stack.writeRendering(t, stack.load(t, "compose.yaml"))
	if bytes.Contains(rendering, []byte(`"exec"`)) {
		t.Errorf("the rendering has a key that the file has not:\n%s", rendering)
	}
}

func TestARenderingHasNoExtensions(t *testing.T) {
	stack := stackOfOneFile(t, `
x-top: 1
services:
  app: {image: app, x-service: 1, volumes: [{type: bind, source: /srv, target: /srv, bind: {x-bind: 1}}]}`)
	rendering := stack.writeRendering(t, stack.load(t, "compose.yaml"))
	if bytes.Contains(rendering, []byte(`"x-`)) {
		t.Errorf("the rendering has an extension:\n%s", rendering)
	}
}

func TestARenderedContainerGetsItsModesAndLimits(t *testing.T) {
	withEachCompose(t, func(t *testing.T, server *harness.Server, _ []string) {
		stack := stackOfOneFile(t, `
name: app
services:
  app:
    image: busybox:local
    network_mode: none
    command: [sh, -c, "stat -c %a /script; ulimit -Hc; grep twice /etc/hosts | cut -f1"]
    configs: [{source: script, target: /script, mode: 0755}]
    ulimits: {core: 0}
    extra_hosts: [twice=192.0.2.9, twice=192.0.2.2]
configs:
  script: {content: "true"}`)
		stack.writeRendering(t, stack.load(t, "compose.yaml"))
		server.CopyIn(string(stack), string(stack))

		original := server.Exec(stack.composeCommand([]string{"compose.yaml"}, "run", "--rm", "-T", "app"))
		if !strings.HasPrefix(original.Stdout, "755\n0\n192.0.2.") {
			t.Fatalf("the original file gives %s", original)
		}
		rendered := server.Exec(stack.composeCommand([]string{renderedFile}, "run", "--rm", "-T", "app"))
		if rendered.Stdout != original.Stdout {
			t.Errorf("the original file gives %q, and the rendering %s", original.Stdout, rendered)
		}
	})
}

func TestARenderedBindCreatesItsSourceOnlyIfAllowed(t *testing.T) {
	withEachCompose(t, func(t *testing.T, server *harness.Server, _ []string) {
		for _, allowed := range []bool{true, false} {
			stack := stackOfOneFile(t, `
name: app
services:
  app: {image: "busybox:local", network_mode: none, command: ["true"], volumes: ["./missing:/data"]}`)
			project := stack.load(t, "compose.yaml")
			if !allowed {
				project.Services["app"].Volumes[0].Bind = &types.ServiceVolumeBind{CreateHostPath: false}
			}
			stack.writeRendering(t, project)
			server.CopyIn(string(stack), string(stack))

			result := server.Exec(stack.composeCommand([]string{renderedFile}, "up", "--detach"))
			refused := result.Status != 0 && strings.Contains(result.Stderr, "bind source path does not exist")
			created := server.Exists(stack.path("missing"))
			if created != allowed || refused == allowed {
				t.Errorf("with creation allowed=%t, created=%t: %s", allowed, created, result)
			}
		}
	})
}
