// Command demo shows switchgate at work on a disposable server. It needs root to create
// namespaces, and never touches this machine's own firewall.
package main

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"switchgate/e2e/harness"
	"switchgate/internal/testhost"
)

func main() {
	if !perform(demonstrate) {
		os.Exit(1)
	}
}

func demonstrate(t testhost.TB) {
	heading("Booting a disposable Debian server with systemd, Docker and UFW")
	server := harness.Up(t)
	fmt.Println(indent(`Its neighbours are "proxy" and "stranger" on the tailnet, and "lan" on the local network.
Only the proxy should reach web, and only the api container the model server on the host.`))

	heading("Starting the example stack with plain Docker Compose")
	server.Compose("up", "--detach")
	server.WaitServing()
	show(t, server, "ufw", "status", "verbose")

	heading("Who gets in, although UFW denies everything?")
	before := showAccess(server)
	if !slices.ContainsFunc(before, func(path string) bool { return strings.HasPrefix(path, "stranger -> web ") }) {
		t.Fatalf("the stranger should have got in here, so the rest would prove nothing")
	}

	heading("Installing the gate, then the stack")
	show(t, server, "install-web-gate")
	show(t, server, "install-systemd")
	server.WaitServing()

	heading("Who gets in now?")
	if after, want := showAccess(server), harness.GatedAccess(); !slices.Equal(after, want) {
		t.Fatalf("expected exactly:\n%s", indent(strings.Join(want, "\n")))
	}
	heading("Only the intended peers get in. Taking the server down.")
}

func show(t testhost.TB, server *harness.Server, args ...string) {
	fmt.Println(indent("$ " + strings.Join(args, " ")))
	// One stream keeps progress and results in the order in which they were written.
	merged := append([]string{"sh", "-c", `exec "$@" 2>&1`, "sh"}, args...)
	result := server.Exec(testhost.Command{Args: merged, Dir: harness.StackDir})
	fmt.Println(indent(result.Stdout))
	if result.Status != 0 {
		t.Fatalf("%s exited with status %d", args[0], result.Status)
	}
}

func showAccess(server *harness.Server) []string {
	open := server.WhoConnects()
	for _, path := range open {
		fmt.Println(indent(path))
	}
	return open
}

func heading(text string) { fmt.Printf("\n== %s\n", text) }

func indent(text string) string {
	return "   " + strings.ReplaceAll(strings.TrimRight(text, "\n"), "\n", "\n   ")
}
