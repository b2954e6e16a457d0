package e2e

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"switchgate/e2e/harness"
	"switchgate/internal/testhost"
)

// retag moves busybox:local to a new image that has /version.
func retag(s *harness.Server, version string) {
	s.Shell(`docker run --name builder busybox:local sh -c "echo $1 >/version"
		docker export builder | docker import - busybox:local; docker rm builder`, version)
}

func runningVersion(s *harness.Server) string {
	return strings.TrimSpace(s.Try("docker", "exec", "switchyard-web-1", "cat", "/version").Stdout)
}

func TestRollbackRestoresGateAndImages(t *testing.T) {
	t.Parallel()
	s := harness.Up(t)
	retag(s, "one")
	installBoth(t, s)
	mustRefuse(t, s, "no-parent", "rollback")

	s.SetPeer(strangerAddress)
	s.SetEnv("SWITCHYARD_REVERSE_PROXY_TOKEN", s.Token+"2")
	command := s.Command("install-web-gate")
	command.Args = append([]string{"sudo", "-u", "deploy", "sudo"}, command.Args...)
	s.Decode(s.Exec(command))
	mustChange(t, s, "install-systemd")
	retag(s, "two")
	mustChange(t, s, "install-systemd")
	requireSame(t, "the image", "two", runningVersion(s))
	s.WriteFile(dataDir+"/kept", "written under generation 3", 0o600)

	h := readHistory(s)
	requireSame(t, "generations", 3, len(h.Generations))
	requireSame(t, "the peer change", generation{
		Number: 2, Parent: 1, User: "deploy", Release: true,
		Changes: []string{"100.64.0.66 gains web:8081", "100.64.0.20 loses web:8081"},
		Keys:    []string{"SWITCHYARD_REVERSE_PROXY_TOKEN", "SWITCHYARD_TAILSCALE_PROXY_IPV4", "SWITCHYARD_WEB_TRUSTED_PROXY_CIDR"},
	}, h.Generations[1])
	requireMention(t, h.Generations[2].Changes, "web has another image")

	s.Run("docker", "image", "prune", "--all", "--force")
	env := s.ReadFile(harness.EnvFile)
	requireMention(t, mustChange(t, s, "rollback").Notes, "not rolled back")
	requireSame(t, "the image after one rollback", "one", runningVersion(s))
	requirePeer(t, s, strangerAddress)

	second := mustChange(t, s, "rollback")
	requireSame(t, "the generation after two", 1, second.Generation)
	requireMention(t, second.Notes, "SWITCHYARD_TAILSCALE_PROXY_IPV4")
	requirePeer(t, s, proxyAddress)
	requireSame(t, "the env file", env, s.ReadFile(harness.EnvFile))

	s.Run("docker", "image", "prune", "--all", "--force")
	s.Shell("rm " + harness.EnvFile + " " + composeFile)
	mustRefuse(t, s, "no-generation", "rollback", "--to", "9")
	mustChange(t, s, "rollback", "--to", "3")
	requireSame(t, "the image after --to", "two", runningVersion(s))
	requirePeer(t, s, strangerAddress)
	requireSame(t, "generations after rollbacks", 3, len(readHistory(s).Generations))
	requireSame(t, "the data", "written under generation 3", s.ReadFile(dataDir+"/kept"))

	s.Run("docker", "system", "prune", "--all", "--force")
	before := s.Snapshot()
	mustRefuse(t, s, "image-missing", "rollback")
	requireSame(t, "the host after a refused rollback", before, s.Snapshot())
}

func TestOnlyTenGenerationsAreKept(t *testing.T) {
	t.Parallel()
	s := harness.Up(t)
	for i := range 13 {
		s.SetPeer(fmt.Sprintf("100.64.1.%d", i+1))
		mustChange(t, s, "install-web-gate")
	}
	h := readHistory(s)
	requireSame(t, "count, oldest and current", []int{10, 4, 13}, []int{len(h.Generations), h.Generations[0].Number, h.Current})
	requireSame(t, "stored objects, a policy and a fingerprint each", "20", s.Shell("ls "+stateDir+"/objects | wc -l"))
}

func TestUnhealthyReleaseRollsBackUnderTheNewGate(t *testing.T) {
	s := deployed(t)
	s.SetPeer(strangerAddress)
	mustChange(t, s, "install-web-gate")
	for _, c := range []struct{ why, service string }{
		{"api fails its health check", `api: {healthcheck: {test: [CMD, "false"], interval: 100ms, retries: 1}}`},
		{"job exited with status 3", `job: {image: "busybox:local", command: [sh, -c, "echo ${SWITCHYARD_REVERSE_PROXY_TOKEN}; exit 3"], user: "7", volumes: ["/srv/new/dir:/d"]}`},
		{"other could not start: its command is not in the image", `other: {init: false, command: ["${SWITCHYARD_REVERSE_PROXY_TOKEN}"]}`},
		{"other keeps exiting with status 1", `other: {command: ["false"]}`},
	} {
		s.WriteFile(harness.StackDir+"/switchgate.yaml", "services:\n  "+c.service+"\n", 0o644)
		failed := mustRefuse(t, s, "unhealthy", "install-systemd")
		if !strings.Contains(failed.Stdout, c.why) || failed.Changed {
			t.Fatalf("want %q and no change, got %s", c.why, failed.Result)
		}
		s.MustSwitchgate("status")
		requirePeer(t, s, strangerAddress)
		requireSame(t, "containers", 3, len(s.Containers()))
		requireSame(t, "a directory made for the failed release exists", false, s.Exists("/srv/new"))
	}
}

func TestFailedTakeoverLeavesTheStackRunning(t *testing.T) {
	t.Parallel()
	s := harness.Up(t)
	editFile(t, s, composeFile, "command: sleep 1000d", "command: sleep 1000d\n    volumes: [/scratch]")
	s.Compose("up", "--detach")
	s.Run("docker", "exec", "switchyard-other-1", "sh", "-c", "echo anonymous >/scratch/file")
	editFile(t, s, composeFile, "command: sleep 1000d", "restart: 'no'\n    command: 'false'")
	s.SetEnv("SWITCHYARD_DOCKER_BRIDGE_NAME", "yard1")
	mustChange(t, s, "install-web-gate")
	mustRefuse(t, s, "unhealthy", "install-systemd")

	requirePeer(t, s, proxyAddress)
	requireSame(t, "the anonymous volume", "anonymous", s.Run("docker", "exec", "switchyard-other-1", "cat", "/scratch/file"))
	requireSame(t, "the data directory's owner", "0", s.Run("stat", "-c", "%u", dataDir))
	requireSame(t, "the unit exists", false, s.Exists("/etc/systemd/system/switchgate-stack-switchyard.service"))
	requireSame(t, "the stranger at a container's address", false, harness.Visit(s.From(testhost.Stranger), harness.WebContainer).Connected)
	s.MustSwitchgate("status")
}

func TestUnconfirmedChangeReverts(t *testing.T) {
	s := deployed(t)
	s.SetPeer(strangerAddress)
	requireSame(t, "the provisional generation", 2, mustChange(t, s, "install-web-gate", "--confirm-within", "2s").Generation)
	s.Eventually("the timer reverts, however often systemd reloads", func() bool {
		s.Run("systemctl", "daemon-reload")
		return readHistory(s).Current == 1
	})
	requirePeer(t, s, proxyAddress)
	mustRefuse(t, s, "nothing-to-confirm", "confirm")

	// A reboot reverts too, and the provisional peer never gets in after it.
	editFile(t, s, composeFile, "sleep 1000d", "sleep 999d")
	mustChange(t, s, "install-web-gate", "--confirm-within", "1h")
	mustChange(t, s, "install-systemd")
	requirePeer(t, s, strangerAddress)
	s.CutPower()
	probe := s.Probe(s.From(testhost.Stranger), harness.Web, 200)
	s.PowerOn()
	s.WaitBooted()
	requirePeer(t, s, proxyAddress)
	requireSame(t, "the provisional peer's connections", 0, probe.Stop().Connected)
	requireSame(t, "the command", "[sleep 1000d]", s.Run("docker", "inspect", "--format", "{{.Config.Cmd}}", "switchyard-other-1"))
	s.MustSwitchgate("status")

	mustChange(t, s, "install-web-gate", "--confirm-within", "1h")
	requireSame(t, "timers", 1, strings.Count(s.Run("systemctl", "list-units", "--no-legend", "switchgate-*.timer"), ".timer"))
	mustChange(t, s, "confirm")
	requireSame(t, "timers after confirm", 0, strings.Count(s.Run("systemctl", "list-units", "--no-legend", "switchgate-*.timer"), ".timer"))
	s.Reboot()
	requirePeer(t, s, strangerAddress)
}

func TestUnconfirmedFirstInstallLeavesTheHostAsItWas(t *testing.T) {
	t.Parallel()
	s := harness.Up(t)
	s.Compose("up", "--detach")
	s.WaitServing()
	before, open := firewallAndFiles(s), s.WhoConnects()
	mustChange(t, s, "install-web-gate", "--confirm-within", "1h")
	mustChange(t, s, "install-systemd", "--confirm-within", "2s")
	s.Eventually("the install is taken back", func() bool { return !s.Exists("/usr/local/libexec/switchgate") })
	settleSystemd(s)
	s.WaitServing()
	requireSame(t, "files", before.Files, firewallAndFiles(s).Files)
	requireSame(t, "who connects", open, s.WhoConnects())
	requireSame(t, "our rules and images", "", s.Shell("{ nft list ruleset; docker images; } | grep switchgate || true"))
}

func TestUninstallKeepsOnlyDataAndTheOperatorsEdits(t *testing.T) {
	t.Parallel()
	s := harness.Up(t)
	s.Run("nft", "add", "table", "inet", "theirs")
	pristine := firewallAndFiles(s)
	editFile(t, s, composeFile, "command: sleep 1000d", "command: sleep 1000d\n    volumes: [named:/v]")
	s.WriteFile(composeFile, s.ReadFile(composeFile)+"volumes: {named: {}}\n", 0o644)
	installBoth(t, s)
	s.WriteFile(dataDir+"/kept", "data", 0o600)
	requirePeer(t, s, proxyAddress)

	probe := s.Probe(s.From(testhost.Stranger), harness.Web, 500)
	mustChange(t, s, "uninstall")
	requireSame(t, "the stranger's connections", 0, probe.Stop().Connected)
	requireSame(t, "the host", pristine, firewallAndFiles(s))
	requireSame(t, "containers, images and units", "", s.Shell("docker ps -aq; docker images -q 'switchgate*/*'; systemctl list-units --all --no-legend 'switchgate*'"))
	requireSame(t, "data", "data switchyard_named", s.ReadFile(dataDir+"/kept")+" "+s.Run("docker", "volume", "ls", "--quiet"))
	requireSame(t, "a second uninstall", false, s.MustSwitchgate("uninstall").Changed)
	s.Run("systemctl", "restart", "docker")

	s.Run("chown", "1500", dataDir+"/kept")
	installBoth(t, s)
	s.Run("ufw", "allow", "2222/tcp")
	s.WriteFile("/etc/systemd/system/docker.service.d/60-theirs.conf", "[Service]\n", 0o644)
	mustChange(t, s, "uninstall")
	requireSame(t, "UFW rules", "ufw allow 2222/tcp", s.Shell("ufw show added | tail -n +2"))
	requireSame(t, "drop-ins", "60-theirs.conf", s.Run("ls", "/etc/systemd/system/docker.service.d"))
}

func TestEditedFilesAndRulesAreConflicts(t *testing.T) {
	s := deployed(t)
	const unit = "/etc/systemd/system/switchgate-gate.service"
	editFile(t, s, unit, "RestartSec=100ms", "RestartSec=1")
	edited := s.ReadFile(unit)
	s.Shell("ufw route allow in on tailscale0 out on switchyard0 proto tcp from 100.64.0.20 to 172.31.250.10 port 80 comment mine")

	s.SetPeer(strangerAddress)
	conflicted := mustRefuse(t, s, "conflict", "install-web-gate")
	requireSame(t, "conflicts", 2, len(conflicted.Findings))
	requirePeer(t, s, strangerAddress)
	requireSame(t, "the edited unit", edited, s.ReadFile(unit))
	requireSame(t, "their rule is there", true, strings.Contains(s.Run("ufw", "status"), "# mine"))

	mustChange(t, s, "install-web-gate", "--force")
	requireSame(t, "the copy", edited, s.Shell("cat /var/backups/switchgate/switchgate-gate.service.*")+"\n")
	requireSame(t, "traces of their rule", "", s.Shell("{ ufw status; iptables-save; } | grep -F 100.64.0.20 || true"))
	s.Shell("grep -qF 100.64.0.20 /var/backups/switchgate/ufw-*")
	s.MustSwitchgate("status")

	// A drop-in that stays must not leave Docker unable to start.
	const dropIn = "/etc/systemd/system/docker.service.d/50-switchgate.conf"
	editFile(t, s, dropIn, "[Service]", "[Service]\nNice=1")
	mustRefuse(t, s, "conflict", "uninstall")
	s.Run("systemctl", "restart", "docker")
	mustChange(t, s, "uninstall", "--force")
	requireSame(t, "leftovers", false, s.Exists(dropIn) || s.Exists("/usr/local/libexec/switchgate"))
}

func TestDamagedStateIsReportedAndMended(t *testing.T) {
	s := deployed(t)
	const stateFile = stateDir + "/state.json"
	whole := s.ReadFile(stateFile)
	// A review that is still due would close the stack between the two snapshots.
	awaitIdleGuard(t, s)

	s.WriteFile(stateFile, strings.Replace(whole, `"format":1`, `"format":2`, 1), 0o600)
	s.Run("systemctl", "restart", "switchgate-gate")
	before := s.Snapshot()
	mustRefuse(t, s, "state-format", "install-web-gate", "--force")
	mustRefuse(t, s, "state-format", "uninstall", "--force")
	requireSame(t, "the host", before, s.Snapshot())

	s.WriteFile(stateFile, whole[:len(whole)/2], 0o600)
	for _, command := range []string{"install-web-gate", "install-systemd", "rollback", "uninstall", "history", "status"} {
		mustRefuse(t, s, "state-damaged", command)
	}
	mustChange(t, s, "install-web-gate", "--force")
	mustChange(t, s, "install-systemd")
	requireGated(t, s, "after starting the history afresh")

	s.Shell("for object in " + stateDir + "/objects/*; do echo >>$object; done")
	mustRefuse(t, s, "state-damaged", "status")
	s.MustSwitchgate("install-web-gate")
	s.MustSwitchgate("install-systemd")
	s.MustSwitchgate("status")
	s.Reboot()
	requireGated(t, s, "after the objects were written again")

	s.Run("rm", "-r", "/var/lib/switchgate", "/etc/switchgate")
	s.CutPower()
	probe := s.Probe(s.From(testhost.Stranger), harness.Web, 200)
	s.PowerOn()
	s.Eventually("Docker is held back", func() bool {
		return strings.Contains(s.Try("journalctl", "--boot", "--unit=docker").Stdout, "all record of its gate is gone")
	})
	s.Run("switchgate", "unit", "recover")
	requireSame(t, "Docker starts after recovery", false, s.Try("systemctl", "start", "docker").Status == 0)
	mustChange(t, s, "up", "--force")
	requireGated(t, s, "after all state was lost")
	requireSame(t, "the stranger's connections", 0, probe.Stop().Connected)

	s.Run("rm", "-r", "/var/lib/switchgate")
	mustChange(t, s, "uninstall", "--force")
	requireSame(t, "leftovers", "", s.Shell("docker ps -q; { nft list ruleset; ufw status; ls /etc /etc/systemd/system; } | grep switchgate || true"))
}

func TestTenInstallersAtOnce(t *testing.T) {
	t.Parallel()
	s := harness.Up(t)
	results := make([]testhost.Result, 10)
	race := func(command func(i int) testhost.Command) (changes int) {
		var all sync.WaitGroup
		for i := range results {
			process := s.Start(command(i))
			all.Go(func() { results[i] = process.Wait() })
		}
		all.Wait()
		for _, result := range results {
			if outcome := s.Decode(result); !outcome.OK && !outcome.Has("overtaken") {
				t.Fatalf("an installer failed: %s", result)
			} else if outcome.Changed {
				changes++
			}
		}
		return changes
	}
	for _, name := range []string{"install-web-gate", "install-systemd"} {
		requireSame(t, "runs of "+name+" that changed something", 1, race(func(int) testhost.Command { return s.Command(name) }))
	}
	requireSame(t, "generations", 1, len(readHistory(s).Generations))
	requireGated(t, s, "after ten of each")

	for i := range results {
		s.WriteFile(fmt.Sprintf("%s/%d.env", harness.StackDir, i), strings.ReplaceAll(s.ReadFile(harness.EnvFile), proxyAddress, fmt.Sprintf("100.64.1.%d", i)), 0o600)
	}
	race(func(i int) testhost.Command {
		return s.Command("install-web-gate", "--env-file", fmt.Sprintf("%d.env", i))
	})
	s.MustSwitchgate("status")
	requireSame(t, "peers in the kernel and in UFW's file", "1", s.Shell(`{ nft list ruleset; cat /etc/ufw/user.rules; } | grep -o '100\.64\.1\.[0-9]' | sort -u | wc -l`))
}
