package e2e

import (
	"strings"
	"testing"

	"switchgate/e2e/harness"
	"switchgate/internal/testhost"
	"switchgate/templates"
)

func TestInstallSystemdNeedsTheLiveGate(t *testing.T) {
	t.Parallel()
	s := harness.Up(t)
	refusesUntouched := func(when string) {
		t.Helper()
		before := s.Snapshot()
		if c := mustRefuse(t, s, "gate-inactive", "install-systemd"); c.Changed {
			t.Errorf("%s: the refusal reports a change", when)
		}
		requireSame(t, "the host "+when, before, s.Snapshot())
	}
	refusesUntouched("before any gate")

	mustChange(t, s, "install-web-gate")
	settleSystemd(s)
	s.SetPeer(strangerAddress)
	refusesUntouched("after the peer is edited")
	s.SetPeer(proxyAddress)

	s.Run("systemctl", "stop", "switchgate-gate")
	s.Run("nft", "add", "element", "inet", "switchgate", proxySet, "{ "+strangerAddress+" }")
	refusesUntouched("after the live table is edited")

	mustChange(t, s, "install-web-gate")
	s.Shell(`systemctl stop "$1" && iptables -F ufw-user-forward`, templates.GateUnit)
	refusesUntouched("after our UFW rule left the kernel")
	installBoth(t, s)
}

func TestOnlyTheProxyGetsIn(t *testing.T) {
	t.Parallel()
	s := harness.Up(t)
	s.Compose("up", "--detach")
	s.WaitServing()
	requireMention(t, s.WhoConnects(), "stranger -> web")
	s.Compose("down")
	s.Run("rm", "-r", "/srv/switchyard")

	requireMention(t, mustChange(t, s, "install-web-gate").Access, "100.64.0.20 gains web:8081")
	mustChange(t, s, "install-systemd")
	requireGated(t, s, "after both installers")
	requireSame(t, "the data directory", "1500:1500 700", s.Run("stat", "-c", "%u:%g %a", dataDir))
	requireSame(t, "our rules in ufw status", 2, strings.Count(s.Run("ufw", "status"), "# switchgate-switchyard"))

	s.Reboot()
	requireGated(t, s, "after a reboot")
	s.Run("ufw", "reload")
	requireGated(t, s, "after ufw reload")
	s.Run("systemctl", "restart", "docker")
	requireGated(t, s, "after restarting Docker")
	s.Run("systemctl", "stop", "docker.socket", "docker")
	s.Run("systemctl", "start", "docker")
	requireGated(t, s, "after stopping and starting Docker")

	t.Run("the hop token is nowhere public", func(t *testing.T) {
		s := s.With(t)
		s.WriteFile("/root/token", s.Token+"\n", 0o600)
		requireSame(t, "private files that hold it", harness.EnvFile, s.Shell(`grep -lFf /root/token `+harness.EnvFile))
		leaks := s.Shell(`find /etc /run /var/lib/switchgate /usr/local /var/log /tmp -xdev -type f -perm -o=r -exec grep -lFf /root/token {} + || true
			{ journalctl --all --output=verbose; systemctl show 'switchgate*'; ps axeww; switchgate status; switchgate history; install-web-gate --env-file /opt/stack/.env; } 2>&1 | grep -Ff /root/token || true`)
		requireSame(t, "places that show it", "", leaks)
	})
}

func TestSecondRunsChangeNothing(t *testing.T) {
	s := deployed(t)
	started := func() string {
		return s.Run("systemctl", "show", "--property=InvocationID", "docker", "switchgate-gate", "switchgate-stack-switchyard")
	}
	before, units := s.Snapshot(), started()
	for _, command := range []string{"install-web-gate", "install-systemd", "repair"} {
		if c := tryChange(s, command); !c.OK || c.Changed || len(c.Steps) > 0 {
			t.Errorf("a second %s: %s", command, c.Result)
		}
	}
	requireSame(t, "the host", before, s.Snapshot())

	s.SetPeer(strangerAddress)
	planned := mustChange(t, s, "install-web-gate", "--dry-run")
	requireSame(t, "the host after a dry run", before, s.Snapshot())
	applied := mustChange(t, s, "install-web-gate")
	requireSame(t, "steps of the dry run and the real one", planned.Steps, applied.Steps)
	requireSame(t, "access", []string{"100.64.0.66 gains web:8081", "100.64.0.20 loses web:8081"}, applied.Access)
	requirePeer(t, s, strangerAddress)
	requireSame(t, "traces of the old peer", "", s.Shell(`{ nft list ruleset; cat /etc/ufw/user.rules; } | grep -F 100.64.0.20 || true`))

	mustChange(t, s, "install-systemd")
	mustChange(t, s, "rollback")
	requirePeer(t, s, proxyAddress)
	requireSame(t, "containers after a peer change and its rollback", before.Containers, s.Containers())
	requireSame(t, "units after a peer change and its rollback", units, started())
}

func TestRetiredPortAndBridgeStayClosed(t *testing.T) {
	s := deployed(t)
	const newWeb = "100.64.0.10:9090"
	requireGated(t, s, "at first")
	s.SetEnv("WEB_PORT", "9090")
	requireMention(t, mustChange(t, s, "install-web-gate").Access, "100.64.0.10:8081/tcp is closed to everyone")
	onlyModel := []string{"api -> model as 172.31.250.4"}
	requireSame(t, "who connects to the old port", onlyModel, s.WhoConnects())
	s.Reboot()
	s.WaitServing()
	requireSame(t, "who connects to the old port after a reboot", onlyModel, s.WhoConnects())

	mustChange(t, s, "install-systemd")
	requireSame(t, "the proxy on the new port", proxyAddress, harness.Visit(s.From(testhost.Proxy), newWeb).SeenAs)
	if strings.Contains(s.Run("nft", "list", "table", "inet", "switchgate"), "8081") {
		t.Error("the gate still names the old port")
	}

	s.SetEnv("WEB_PORT", "8081")
	s.SetEnv("SWITCHYARD_DOCKER_BRIDGE_NAME", "yard1")
	mustChange(t, s, "install-web-gate")
	requireSame(t, "who connects while the old bridge is in use", "", strings.Join(s.WhoConnects(), ", "))
	sibling := harness.Visit(s.FromContainer("switchyard-other-1"), harness.APIContainer)
	requireSame(t, "siblings on the old bridge still talk", true, sibling.Connected)
	requireMention(t, mustChange(t, s, "install-systemd").Steps, "replace network switchyard_default")
	requireGated(t, s, "on the new bridge")
	requireSame(t, "traces of the old bridge", "", s.Shell(`{ ip link; nft list ruleset; cat /etc/ufw/user.rules; } | grep -F switchyard0 || true`))

	mustChange(t, s, "rollback")
	requireSame(t, "the proxy after rolling back to the old bridge", proxyAddress, harness.Visit(s.From(testhost.Proxy), newWeb).SeenAs)
	s.MustSwitchgate("status")
}

func TestGateRefusesWhatWouldBreakTheHost(t *testing.T) {
	t.Parallel()
	s := harness.Up(t)
	env := s.ReadFile(harness.EnvFile)
	for _, c := range []struct{ name, rule, arrange, restore string }{
		{"a colliding route", "subnet-collision", "ip route add 172.31.0.0/16 via 192.168.77.66", "ip route del 172.31.0.0/16"},
		{"a route in Tailscale's table", "subnet-collision", "ip route add 172.31.250.0/25 dev tailscale0 table 52", "ip route flush table 52"},
		{"the uplink's name for the bridge", "bridge-clash", "sed -i s/=switchyard0/=eth0/ /opt/stack/.env", ""},
		{"sshd's configured port", "ssh-port", "echo 'Port 8081' >/etc/ssh/sshd_config.d/port.conf", "rm /etc/ssh/sshd_config.d/port.conf"},
		{"a running sshd", "ssh-port", "mkdir -p /run/sshd; ssh-keygen -A; /usr/sbin/sshd -p 8081 -o PidFile=/run/extra-sshd.pid; until ss -Hltn | grep -q :8081; do sleep 0.05; done", "kill $(cat /run/extra-sshd.pid)"},
		{"another container's port", "port-clash", "docker run -d --init --name theirs -p 8081:80 busybox:local sleep 1d", "docker rm -f theirs"},
		{"an env file that others can read", "env-file-mode", "chmod 644 /opt/stack/.env", ""},
		{"a Compose file that a third user owns", "input-writable", "chown nobody " + composeFile, "chown root " + composeFile},
		{"Docker's snap", "docker-snap", "ln -s ../snap.docker.dockerd.service /etc/systemd/system/multi-user.target.wants/", "rm /etc/systemd/system/*.wants/snap.docker.*"},
		{"UFW switched off", "ufw-inactive", "ufw disable", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := s.With(t)
			s.Shell(c.arrange)
			before := s.Snapshot()
			mustRefuse(t, s, c.rule, "install-web-gate")
			requireSame(t, "the host", before, s.Snapshot())
			s.Shell(c.restore)
			s.WriteFile(harness.EnvFile, env, 0o600)
		})
	}
	command := s.Command("install-web-gate")
	command.Args = append([]string{"sudo", "-u", "deploy"}, command.Args...)
	if outcome := s.Decode(s.Exec(command)); !outcome.Has("not-root") {
		t.Errorf("without root: %s", outcome.Result)
	}
}

func TestGateNeedsNeitherDockerNorTheAddress(t *testing.T) {
	t.Parallel()
	s := harness.Up(t)
	s.Run("systemctl", "stop", "docker")
	s.Run("ip", "address", "del", "100.64.0.10/10", "dev", "tailscale0")
	s.SetEnv("SWITCHYARD_REVERSE_PROXY_TOKEN", "weak")
	mustChange(t, s, "install-web-gate")
	requireSame(t, "Docker", "inactive\n", s.Try("systemctl", "is-active", "docker").Stdout)
	mustRefuse(t, s, "hop-token", "install-systemd")
	s.SetEnv("SWITCHYARD_REVERSE_PROXY_TOKEN", s.Token)

	s.Run("systemctl", "stop", "docker.socket")
	if c := tryChange(s, "install-systemd"); c.Status != 125 {
		t.Fatalf("with no Docker, want no verdict: %s", c.Result)
	}
	s.Run("systemctl", "start", "docker")
	mustRefuse(t, s, "address-missing", "install-systemd", "--timeout", "1s")
	s.Run("ip", "address", "add", "100.64.0.10/10", "dev", "tailscale0")
	mustChange(t, s, "install-systemd")

	// At the next boot the address is late, so Docker's own restart of web fails for good.
	s.WriteFile("/etc/systemd/system/late.service", "[Unit]\nBefore=docker.service\n[Service]\nType=oneshot\n"+
		"ExecStart=ip address del 100.64.0.10/10 dev tailscale0\n[Install]\nWantedBy=multi-user.target\n", 0o644)
	s.Shell("systemctl --quiet enable late")
	s.CutPower()
	s.PowerOn()
	s.Eventually("the unit waits", func() bool {
		return strings.Contains(s.Try("journalctl", "-b", "-u", "switchgate-stack-switchyard").Stdout, "waiting for the address 100.64.0.10")
	})
	s.Run("ip", "address", "add", "100.64.0.10/10", "dev", "tailscale0")
	s.WaitBooted()
	requireGated(t, s, "once the address is there")
}

func TestLaterGateChangeGoesOnWithoutUFW(t *testing.T) {
	s := deployed(t)
	s.Run("ufw", "disable")
	s.SetPeer(strangerAddress)
	if c := mustRefuse(t, s, "ufw-inactive", "install-web-gate"); !c.Changed {
		t.Fatalf("the nft gate was not updated: %s", c.Result)
	}
	requirePeer(t, s, strangerAddress)
	mustRefuse(t, s, "ufw-inactive", "install-systemd")
	s.Run("ufw", "--force", "enable")
	s.Eventually("all layers are back", func() bool { return s.Switchgate("status").OK })
	requirePeer(t, s, strangerAddress)
}

func TestUnitRunsOnlyWhatWasInstalled(t *testing.T) {
	s := deployed(t)
	const unit = "switchgate-stack-switchyard"
	s.Shell("rm /usr/local/bin/switchgate " + harness.EnvFile + "; echo broken >" + composeFile)
	s.Run("systemctl", "restart", unit)
	requireGated(t, s, "with the input files and the command gone")

	staysDown := func(why string) {
		t.Helper()
		if s.Try("systemctl", "start", unit).Status == 0 || s.Run("docker", "ps", "--quiet") != "" {
			t.Fatalf("the stack starts although %s", why)
		}
		s.Eventually("the journal says that "+why, func() bool { return strings.Contains(s.Run("journalctl", "-u", unit), why) })
		s.Run("systemctl", "stop", unit)
	}
	s.Shell("systemctl stop " + unit + "; mv " + dataDir + " /srv/moved; ln -s /etc " + dataDir)
	staysDown("has a symlink in its path")
	s.Shell("rm " + dataDir + "; mv /srv/moved " + dataDir)

	s.Shell("systemctl stop switchgate-gate; mkdir /etc/systemd/system/switchgate-gate.service.d")
	s.WriteFile("/etc/systemd/system/switchgate-gate.service.d/off.conf", "[Unit]\nConditionPathExists=/nowhere\n", 0o644)
	s.Shell("systemctl daemon-reload; nft flush chain " + gateTable + " " + webChain)
	staysDown("has other rules in chain " + webChain)
}

func TestBindMountsAreGivenAwayWithCare(t *testing.T) {
	t.Parallel()
	s := harness.Up(t)
	mustChange(t, s, "install-web-gate")
	settleSystemd(s)
	for _, c := range []struct{ rule, arrange, fix string }{
		{"bind-symlink", "mkdir /srv/real; ln -s real /srv/switchyard", "realpath"},
		{"bind-mode", "mkdir -p -m 777 " + dataDir, "chmod u+rwx,go-w " + dataDir},
		{"bind-contents", "mkdir -p " + dataDir + "; touch " + dataDir + "/theirs", "chown -hR 1500:1500 " + dataDir},
	} {
		s.Shell(c.arrange)
		before := s.Snapshot()
		if refusal := mustRefuse(t, s, c.rule, "install-systemd"); !strings.Contains(refusal.Stdout, c.fix) {
			t.Errorf("%s does not show %q: %s", c.rule, c.fix, refusal.Result)
		}
		requireSame(t, "the host after "+c.rule, before, s.Snapshot())
		s.Shell("rm -rf /srv/switchyard /srv/real")
	}
	s.Shell("mkdir -p " + dataDir + "/own; touch " + dataDir + "/own/deeper; chown 1500 " + dataDir + "/own")
	mustChange(t, s, "install-systemd")
	requireSame(t, "owners", "0:0\n1500:1500\n1500:0\n0:0", s.Run("stat", "-c", "%u:%g", "/srv/switchyard", dataDir, dataDir+"/own", dataDir+"/own/deeper"))
}

func TestValuesReachContainersUnchanged(t *testing.T) {
	t.Parallel()
	s := harness.Up(t)
	const value = "a$b ${C} $$d %h \"q\" \\n é\u0085\u2028 #x"
	s.SetEnv("ODD", "'"+value+"'")
	s.WriteFile(harness.StackDir+"/switchgate.yaml", `services:
  job:
    image: busybox:local
    environment: {ODD: "${ODD}", UNSET: null}
    secrets: [odd]
    volumes: ["./made-by-docker:/out"]
    command: [sh, -c, 'printf %s "$$ODD$${UNSET+set}" >/out/env; cp /run/secrets/odd /out/secret']
secrets:
  odd: {environment: ODD}
`, 0o644)
	mustChange(t, s, "install-web-gate")
	command := s.Command("install-systemd")
	command.Env = []string{"ODD=from-the-shell", "UNSET=1", "SWITCHYARD_WEB_BIND_HOST=0.0.0.0", "COMPOSE_FILE=/nowhere", "DOCKER_HOST=unix:///nowhere"}
	if outcome := s.Decode(s.Exec(command)); !outcome.OK {
		t.Fatalf("a one-shot service that exits 0 is healthy: %s", outcome.Result)
	}
	requireSame(t, "the variable", value, s.ReadFile(harness.StackDir+"/made-by-docker/env"))
	requireSame(t, "the secret", value, s.ReadFile(harness.StackDir+"/made-by-docker/secret"))
	requireSame(t, "a second run", false, s.MustSwitchgate("install-systemd").Changed)
}
