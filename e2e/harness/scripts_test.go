package harness

import (
	"path/filepath"
	"strings"
	"testing"

	"switchgate/internal/testhost"
)

// goStandIn counts its runs, and "builds" a switchgate that shows how it was called.
const goStandIn = `#!/bin/sh
echo build >>"$HOME/builds"
echo "compiling"
while [ "$1" != -o ]; do shift; done
mkdir -p "$2"
printf '%s\n' '#!/bin/sh' 'printf "%s|" "$(id -un)" "$PWD" "$@"' >"$2/switchgate"
chmod +x "$2/switchgate"
`

func TestDeployScriptsWorkUnderSudo(t *testing.T) {
	t.Parallel()
	const checkout = "/home/deploy/my checkout"
	h := testhost.Up(t)
	root, err := CheckoutRoot()
	if err != nil {
		t.Fatal(err)
	}
	h.CopyIn(filepath.Join(root, "deploy"), checkout+"/deploy")
	h.Run("chown", "-R", "deploy:", checkout)
	run := func(script string) testhost.Result {
		args := []string{"sudo", "-u", "deploy", "sudo", checkout + "/deploy/" + script, "--env-file", "a b"}
		return h.Exec(testhost.Command{Args: args, Dir: "/srv"})
	}

	if got := run("install-web-gate.sh"); got.Status != 125 || !strings.Contains(got.Stderr, "make build") {
		t.Errorf("with neither Go nor switchgate: %v", got)
	}

	h.WriteFile("/usr/bin/switchgate", "#!/bin/sh\necho installed \"$1\"\n", 0o755)
	if got := run("install-web-gate.sh"); got.Stdout != "installed install-web-gate\n" {
		t.Errorf("with an installed switchgate and no Go: %v", got)
	}

	h.WriteFile("/opt/toolchain/go", goStandIn, 0o755)
	h.WriteFile("/home/deploy/.profile", "echo welcome\nPATH=$PATH:/opt/toolchain\n", 0o644)
	for _, command := range []string{"install-web-gate", "install-systemd"} {
		if got := run(command + ".sh"); got.Stdout != "root|/srv|"+command+"|--env-file|a b|" {
			t.Errorf("with Go only on the login shell's PATH: %v", got)
		}
	}
	if owned := h.Run("find", checkout, "-user", "root"); owned != "" {
		t.Errorf("root left files in the checkout:\n%s", owned)
	}
	if builds := h.ReadFile("/home/deploy/builds"); builds != "build\n" {
		t.Errorf("two runs should build once, and did: %q", builds)
	}

	h.WriteFile(checkout+"/edited.go", "package edited\n", 0o644)
	run("install-systemd.sh")
	if builds := h.ReadFile("/home/deploy/builds"); builds != "build\nbuild\n" {
		t.Errorf("an edit should cause a second build: %q", builds)
	}
}
