package testhost

import (
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

const patience = 10 * time.Second

func TestServerHasWhatTestsRelyOn(t *testing.T) {
	t.Parallel()
	began := time.Now()
	h := Up(t)
	t.Logf("up after %v", time.Since(began))

	for script, want := range map[string]string{
		"systemctl is-system-running || systemctl --failed":  "running",
		"systemctl is-active docker ssh nginx squid || true": "active\ninactive\ninactive\ninactive",
		"ufw status": "Status: active",
		"sudo -u deploy sh -c 'id -u; sudo -n id -u' 2>&1":       "1500\n0",
		"ip route show default; ip -6 route show default":        "",
		"docker run --rm --user 1500 busybox:local id -u":        "1500",
		"docker run --rm nginx:local nginx -t -q && echo parsed": "parsed",
	} {
		if got := h.Shell(script); got != want {
			t.Errorf("%s: got %q, want %q", script, got, want)
		}
	}

	h.Run("docker", "run", "--detach", "--name", "squid", "squid:local")
	squid := h.FromContainer("squid")
	eventually(t, "Squid listens", func() bool { return connects(squid, "127.0.0.1:3128") })
}

func TestCommands(t *testing.T) {
	t.Parallel()
	h := Up(t)

	got := h.Exec(Command{
		Args:  []string{"sh", "-c", `cat; pwd; echo "$GREETING" >&2; exit 3`},
		Dir:   "/etc",
		Env:   []string{"GREETING=hello"},
		Stdin: "input\n",
	})
	if got.Stdout != "input\n/etc\n" || got.Stderr != "hello\n" || got.Status != 3 {
		t.Errorf("got %v", got)
	}
	got = h.Exec(Command{Args: []string{"ip", "-brief", "address"}, Network: h.From(LAN)})
	if !strings.Contains(got.Stdout, "192.168.77.66") {
		t.Errorf("a command on the LAN neighbour sees %v", got)
	}
	if _, err := h.run(Command{Args: []string{"sleep", "100"}, Timeout: 50 * time.Millisecond}); err == nil {
		t.Error("a command outlived its timeout")
	}

	sleeper := h.Start(Command{Args: []string{"sh", "-c", "echo ready; exec sleep 100"}})
	eventually(t, "output appears", func() bool { stdout, _ := sleeper.Output(); return stdout == "ready\n" })
	sleeper.Signal(syscall.SIGTERM)
	if got := sleeper.Wait(); got.Status != 128+int(syscall.SIGTERM) {
		t.Errorf("after SIGTERM: %v", got)
	}
}

func TestFilesReachOneHostOnly(t *testing.T) {
	t.Parallel()
	h, other := Up(t), Up(t)

	source := t.TempDir()
	if err := os.WriteFile(filepath.Join(source, "greet"), []byte("#!/bin/sh\necho hello\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	const dir = "/opt/only-on-one-test-host"
	h.CopyIn(source, dir)
	h.WriteFile(dir+"/private/note", "text", 0o600)
	h.Run("docker", "rmi", "busybox:local")

	if got := h.Shell(`"$1"/greet; stat -c %a "$1"/private/note`, dir); got != "hello\n600" {
		t.Errorf("got %q", got)
	}
	if _, err := os.Stat(dir); err == nil || other.Exists(dir) || !h.Exists(dir) {
		t.Errorf("%s should be on one host, and nowhere else", dir)
	}
	other.Run("docker", "run", "--rm", "busybox:local", "true")
}

func TestNeighboursAreSeenByTheirOwnAddresses(t *testing.T) {
	t.Parallel()
	h := Up(t)
	h.Run("ufw", "allow", "7000/tcp")
	listener := listen(t, h.From(Server), ":7000")

	for _, path := range []struct {
		from       Place
		to, seenAs string
	}{
		{Proxy, "100.64.0.10", "100.64.0.20"},
		{Proxy, "fd7a:115c:a1e0::10", "fd7a:115c:a1e0::20"},
		{Stranger, "100.64.0.10", "100.64.0.66"},
		{Stranger, "fd7a:115c:a1e0::10", "fd7a:115c:a1e0::66"},
		{LAN, "192.168.77.10", "192.168.77.66"},
		{LAN, "fd77::10", "fd77::66"},
		{LAN, "100.64.0.10", "192.168.77.66"},
		{LAN, "fd7a:115c:a1e0::10", "fd77::66"},
	} {
		client, err := h.From(path.from).Dial("tcp", net.JoinHostPort(path.to, "7000"), patience)
		if err != nil {
			t.Fatalf("%s: %v", path.from, err)
		}
		server, err := listener.Accept()
		if err != nil {
			t.Fatal(err)
		}
		if seen, _, _ := net.SplitHostPort(server.RemoteAddr().String()); seen != path.seenAs {
			t.Errorf("%s to %s is seen as %s, want %s", path.from, path.to, seen, path.seenAs)
		}
		if err := errors.Join(client.Close(), server.Close()); err != nil {
			t.Fatal(err)
		}
	}
}

func TestRebootKeepsFilesAndNeighboursAndDropsTheRest(t *testing.T) {
	t.Parallel()
	h := Up(t)
	stranger := h.From(Stranger)
	listen(t, h.From(Proxy), ":7000")
	h.WriteFile("/etc/kept", "on disk", 0o644)
	h.WriteFile("/run/lost", "in memory", 0o644)
	h.Run("nft", "add", "table", "inet", "unsaved")
	h.Run("ip", "link", "delete", "tailscale0")
	sleeper := h.Start(Command{Args: []string{"sleep", "1000"}})

	began := time.Now()
	h.CutPower()
	t.Logf("off after %v", time.Since(began))
	if got := sleeper.Wait(); got.Status != 128+int(syscall.SIGKILL) {
		t.Errorf("a process met the power cut with %v", got)
	}
	if h.Inside(func() error { return nil }) == nil {
		t.Error("code ran on a server that is off")
	}
	if !connects(stranger, "100.64.0.20:7000") {
		t.Error("the neighbours went down with the server")
	}
	h.PowerOn()
	h.WaitBooted()
	t.Logf("rebooted after %v", time.Since(began))

	if h.ReadFile("/etc/kept") != "on disk" || h.Exists("/run/lost") {
		t.Error("a reboot should keep /etc and empty /run")
	}
	if tables := h.Run("nft", "list", "tables"); strings.Contains(tables, "unsaved") || !strings.Contains(tables, "ip filter") {
		t.Errorf("after the reboot, the tables are:\n%s", tables)
	}
	if !connects(h.From(Server), "100.64.0.20:7000") {
		t.Error("the rebooted server does not reach its neighbour")
	}
}

func listen(t *testing.T, network *Network, address string) net.Listener {
	t.Helper()
	listener, err := network.Listen(address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener
}

func connects(from *Network, address string) bool {
	conn, err := from.Dial("tcp", address, patience)
	return err == nil && conn.Close() == nil
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(3 * patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}
