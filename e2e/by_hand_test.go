package e2e

import (
	"strings"
	"testing"

	"switchgate/e2e/harness"
	"switchgate/internal/testhost"
)

const proxyOnly = "[" + proxyAddress + "]"

func lanReachesWeb(s inDir) bool {
	return answers(s.From(testhost.LAN), "tcp", containerAddress(s.Server, "shop-web-1")+":80")
}

func TestBridgesMadeByPlainComposeAreGated(t *testing.T) {
	t.Parallel()
	s := smallStack(t, harness.UpEmpty(t), "shop", 7001, proxyOnly, "")
	const downAndUp = "cd /opt/shop; docker compose down; docker compose up --detach --wait"
	closes := func(when string) {
		t.Helper()
		s.Eventually("the bridge is gated "+when, func() bool { return !lanReachesWeb(s) })
		requireSame(t, "the proxy is served "+when, true, answers(s.From(testhost.Proxy), "tcp", "100.64.0.10:7001"))
	}
	s.Shell(downAndUp)
	requireSame(t, "the LAN reaches the container with no gate", true, lanReachesWeb(s))

	s.Run("systemctl", "stop", "docker.socket", "docker")
	s.must("install-web-gate")
	settleSystemd(s.Server)
	s.Run("systemctl", "start", "docker")
	closes("once Docker starts")
	s.Shell(downAndUp)
	closes("after down and up")

	// The next network gets the old subnet, and must not inherit its rules.
	s.Shell("cd /opt/shop; docker compose down; docker network create theirs; for name in one two; do docker run --detach --init --network theirs --name $name busybox:local httpd -f; done")
	s.Eventually("its containers talk", func() bool { return answers(s.FromContainer("one"), "tcp", containerAddress(s.Server, "two")+":80") })

	s.must("install-systemd")
	s.Shell("systemctl stop switchgate-gate; " + downAndUp)
	requireSame(t, "the LAN reaches the container with no guard to notice", true, lanReachesWeb(s))
	mustRefuseIn(t, s, "bridge-unguarded", "status")
	s.must("install-web-gate")
	closes("by install-web-gate")
	s.must("repair")
	s.must("status")
}

func TestAnonymousVolumesFollowTheirService(t *testing.T) {
	t.Parallel()
	server := harness.UpEmpty(t)
	with := func(service string) inDir { return smallStack(t, server, "shop", 7001, proxyOnly, "  "+service+"\n") }
	const db = "db: {image: busybox:local, init: true, command: sleep 1d, volumes: [/data]}"
	s := with(db)
	s.install()
	s.Run("docker", "exec", "shop-db-1", "sh", "-c", "echo kept >/data/f")
	kept := func(when string) {
		t.Helper()
		requireSame(t, "the data "+when, "kept", s.Run("docker", "exec", "shop-db-1", "cat", "/data/f"))
		requireSame(t, "containers "+when, 2, len(s.Containers()))
	}

	mustRefuseIn(t, with("database: {image: busybox:local, command: 'false'}"), "unhealthy", "install-systemd")
	kept("after a failed release that renamed its service")
	with("").install()
	s.must("rollback")
	kept("after a rollback brings its service back")
	requireMention(t, s.must("uninstall").Notes, "What db keeps in /data is in the anonymous volume")
}

func TestGoingBackBeforeTheFirstRelease(t *testing.T) {
	t.Parallel()
	server := harness.UpEmpty(t)
	server.Shell("docker create --name source busybox:local true; docker export source | docker import - app:1; docker rm source")
	with := func(peer, image string) inDir {
		return smallStack(t, server, "shop", 7001, "["+peer+"]", "  app: {image: '"+image+"', init: true, command: sleep 1d, network_mode: 'service:web', pid: 'service:web'}\n")
	}
	s := with(proxyAddress, "app:1")
	s.Shell("cd /opt/shop; docker compose up --detach")
	s.must("install-web-gate")
	with(strangerAddress, "busybox:local").install()
	s.Run("docker", "image", "prune", "--all", "--force")

	s.must("rollback")
	requireSame(t, "the sidecar", "app", s.Shell("docker exec shop-app-1 nc 127.0.0.1 80 </dev/null >/dev/null; docker ps --filter ancestor=app:1 --format '{{.Label \"com.docker.compose.service\"}}'"))
	requireSame(t, "the proxy is served", true, answers(s.From(testhost.Proxy), "tcp", "100.64.0.10:7001"))

	s.must("rollback", "--to", "2")
	s.Run("docker", "system", "prune", "--all", "--force")
	running := s.Containers()
	mustRefuseIn(t, s, "image-missing", "rollback")
	requireSame(t, "containers after a refused rollback", running, s.Containers())
	strangerIsServed := func() bool { return answers(s.From(testhost.Stranger), "tcp", "100.64.0.10:7001") }
	requireSame(t, "the peer that it revoked is served", false, strangerIsServed())
	s.must("rollback")
	s.Eventually("another rollback has given that access back", strangerIsServed)
}

func TestNetworksAreDeployedAsDefinedAndSharedOnesStay(t *testing.T) {
	t.Parallel()
	server := harness.UpEmpty(t)
	owner := func(definition string) inDir {
		return smallStack(t, server, "shop", 7001, proxyOnly, "networks: {default: {name: shared, "+definition+"}}")
	}
	settings := func() string {
		return server.Run("docker", "network", "inspect", "shared", "--format", `{{.EnableIPv6}} {{index .Options "com.docker.network.driver.mtu"}}`)
	}
	s := owner("")
	s.install()
	owner("enable_ipv6: true, ipam: {config: [{subnet: 'fd55:1::/64'}]}, driver_opts: {com.docker.network.driver.mtu: 1400}").install()
	requireSame(t, "the changed network", "true 1400", settings())
	s.must("rollback")
	requireSame(t, "the network after a rollback", "false ", settings())

	guest := smallStack(t, server, "guest", 7002, proxyOnly, "networks: {default: {name: shared, external: true}}")
	editFile(t, server, guest.dir+"/compose.yaml", ", host-ports: [5432]", "")
	mustRefuseIn(t, guest, "network-borrowed", "install-web-gate")
	owner("external: true")
	editFile(t, server, s.dir+"/compose.yaml", ", host-ports: [5432]", "")
	s.install()
	guest.install()
	s.must("status")
	s.must("uninstall", "--stack", "shop")
	requireSame(t, "the guest's proxy and a stranger get in", []bool{true, false},
		[]bool{answers(s.From(testhost.Proxy), "tcp", "100.64.0.10:7002"), answers(s.From(testhost.Stranger), "tcp", "100.64.0.10:7002")})
}

func TestSlowInstallHoldsUpNoOtherStack(t *testing.T) {
	t.Parallel()
	s := harness.Up(t)
	mustChange(t, s, "install-web-gate")
	slow := smallStack(t, s, "slow", 7001, proxyOnly, "  late: {image: busybox:local, init: true, command: sleep 1d, healthcheck: {test: [CMD, 'true'], interval: 1h}}\n")
	slow.must("install-web-gate", "--confirm-within", "1h")
	command := s.Command("install-systemd")
	command.Dir = slow.dir
	process := s.Start(command)
	s.Eventually("the slow stack is starting", func() bool { return strings.Contains(s.Run("docker", "ps"), "health: starting") })

	s.SetPeer(strangerAddress)
	mustChange(t, s, "install-web-gate", "--confirm-within", "1s")
	s.Eventually("the other stack's deadline is kept", func() bool { return readHistory(s, "--stack", "switchyard").Current == 1 })

	mustChange(t, s, "confirm", "--stack", "slow")
	select {
	case <-process.Done():
		t.Fatalf("the slow install has ended: %s", process.Wait())
	default:
	}
	process.Kill()
	s.Reboot()
	requireSame(t, "the confirmed generation", 1, readHistory(s, "--stack", "slow").Current)
}

func TestTroubleIsNamed(t *testing.T) {
	t.Parallel()
	server := harness.UpEmpty(t)
	s := smallStack(t, server, "shop", 7001, proxyOnly, "")
	editFile(t, server, s.dir+"/compose.yaml", `restart: unless-stopped
    command: [httpd, -f, -p, "80"]`, `command: [sh, -c, 'trap "exit 0" TERM; httpd; sleep 1d & wait']`)
	s.install()
	s.Shell("cd /opt/shop; docker compose stop")
	mustRefuseIn(t, s, "drift", "status") // a server that exited 0 is not a finished job
	s.must("repair")

	s.Shell("mkdir /opt/other; cp -r /opt/shop /opt/other")
	mustRefuseIn(t, inDir{server, t, "/opt/other/shop"}, "stack-clash", "install-web-gate")

	smallStack(t, server, "shop", 7002, proxyOnly, "  job: {image: busybox:local, command: 'false'}\n").must("install-web-gate")
	mustRefuseIn(t, s, "release-behind", "install-systemd")
	requireSame(t, "status says so too", true, s.must("status").Has("release-behind"))

	const unit = "/etc/systemd/system/switchgate-stack-shop.service"
	editFile(t, server, unit, "RestartSec=5", "RestartSec=6")
	mustRefuseIn(t, s, "conflict", "uninstall")
	s.must("uninstall", "--force")
	requireSame(t, "the edited unit is there", false, s.Exists(unit))
}
