package e2e

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"switchgate/e2e/harness"
	"switchgate/internal/testhost"
)

// vendorCompose is a stack as it comes: wildcard ports, two networks, a profile, a build, a secret, and nothing pinned.
const vendorCompose = `services:
  web:
    build: ./web
    init: true
    restart: always
    command: [httpd, -f, -p, "80", -h, /www]
    ports: ["8080:80"]
    networks: [front, back]
    depends_on: {db: {condition: service_healthy}}
  echo:
    image: busybox:local
    init: true
    restart: always
    command: [sleep, 1000d]
    ports: ["5300-5302:53-55/udp"]
    networks: [front]
  db:
    image: busybox:local
    init: true
    restart: always
    command: [httpd, -f, -p, "5432"]
    healthcheck: {test: [CMD, "true"], interval: 100ms}
    ports: ["127.0.0.1:5432:5432"]
    volumes: ["data:/data", /anonymous]
    secrets: [password]
    networks: [back]
  debug:
    image: busybox:local
    profiles: [debug]
    ports: ["9229:9229"]
networks: {front: {}, back: {}}
volumes: {data: {}}
secrets: {password: {file: ./password}}
`

// inDir makes a stack's folder the one that commands run in.
type inDir struct {
	*harness.Server
	t   testing.TB
	dir string
}

func (d inDir) try(args ...string) (c change) {
	command := d.Command(args...)
	command.Dir = d.dir
	c.Outcome = d.Decode(d.Exec(command), &c)
	return c
}

func (d inDir) must(args ...string) change {
	d.t.Helper()
	c := d.try(args...)
	if !c.OK {
		d.t.Fatalf("%v in %s: %s", args, d.dir, c.Result)
	}
	return c
}

func (d inDir) install() {
	d.t.Helper()
	d.must("install-web-gate")
	d.must("install-systemd")
}

// answerUDP echoes datagrams from within a container's network, until the test ends.
func answerUDP(t *testing.T, network *testhost.Network, port int) {
	t.Helper()
	var conn net.PacketConn
	if err := network.Do(func() (err error) { conn, err = net.ListenPacket("udp4", fmt.Sprintf(":%d", port)); return err }); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	go func() {
		for buffer := make([]byte, 64); ; {
			n, peer, err := conn.ReadFrom(buffer)
			if err != nil {
				return
			}
			_, _ = conn.WriteTo(buffer[:n], peer)
		}
	}()
}

// answers reports whether a TCP connection opens, or a UDP datagram is echoed.
func answers(from *testhost.Network, protocol, address string) bool {
	const patience = 700 * time.Millisecond
	conn, err := from.Dial(protocol, address, patience)
	if err != nil {
		return false
	}
	defer conn.Close()
	if protocol == "udp" {
		_ = conn.SetDeadline(time.Now().Add(patience))
		_, err = conn.Write([]byte("ping"))
		if err == nil {
			_, err = conn.Read(make([]byte, 8))
		}
	}
	return err == nil
}

// reach lists which neighbours get an answer from the vendor stack, over each protocol and family.
func reach(s *harness.Server) []string {
	var lines []string
	var lock sync.Mutex
	var all sync.WaitGroup
	for place, server := range map[testhost.Place][2]string{
		testhost.Proxy: {"100.64.0.10", "[fd7a:115c:a1e0::10]"}, testhost.Stranger: {"100.64.0.10", "[fd7a:115c:a1e0::10]"}, testhost.LAN: {"192.168.77.10", "[fd77::10]"},
	} {
		for family, address := range map[string]string{"4": server[0], "6": server[1]} {
			for protocol, port := range map[string]string{"tcp": ":8080", "udp": ":5302"} {
				all.Go(func() {
					if answers(s.From(place), protocol, address+port) {
						lock.Lock()
						defer lock.Unlock()
						lines = append(lines, string(place)+" "+protocol+family)
					}
				})
			}
		}
	}
	all.Wait()
	slices.Sort(lines)
	return lines
}

func containerAddress(s *harness.Server, name string) string {
	return strings.Fields(s.Run("docker", "inspect", "--format", "{{range .NetworkSettings.Networks}}{{.IPAddress}} {{end}}", name))[0]
}

func TestVendorStackGoesFromOpenToGated(t *testing.T) {
	t.Parallel()
	s := inDir{harness.UpEmpty(t), t, "/opt/shop"}
	s.WriteFile(s.dir+"/compose.yaml", vendorCompose, 0o644)
	s.WriteFile(s.dir+"/web/Dockerfile", "FROM busybox:local\nRUN mkdir /www && echo shop >/www/index.html\n", 0o644)
	s.WriteFile(s.dir+"/password", s.Shell("od -An -N16 -tx8 /dev/urandom"), 0o600)
	s.Shell("cd /opt/shop; docker compose up --detach --quiet-pull; docker exec shop-db-1 sh -c 'echo named >/data/f; echo anonymous >/anonymous/f'")
	// The operator opened these for IPv6, which goes through docker-proxy and so meets UFW.
	s.Shell("ufw allow proto tcp from ::/0 to any port 8080; ufw allow proto udp from ::/0 to any port 5300:5302")
	answerUDP(t, s.FromContainer("shop-echo-1"), 55)
	requireSame(t, "paths that are open at first", 12, len(reach(s.Server)))
	database := containerAddress(s.Server, "shop-db-1") + ":5432"
	requireSame(t, "the LAN reaches the database's own address", true, answers(s.From(testhost.LAN), "tcp", database))

	mustRefuseIn(t, s, "port-undecided", "install-web-gate")
	s.must("init", "--allow-from", proxyAddress, "--allow-from", "fd7a:115c:a1e0::20")
	running := s.Containers()
	s.must("install-web-gate")
	onlyProxy := []string{"proxy tcp4", "proxy tcp6", "proxy udp4", "proxy udp6"}
	requireSame(t, "paths that are open behind the gate alone", onlyProxy, reach(s.Server))
	requireSame(t, "the LAN reaches the database's own address", false, answers(s.From(testhost.LAN), "tcp", database))
	requireSame(t, "containers", running, s.Containers())

	requireMention(t, s.must("install-systemd", "--dry-run").Steps, "re-create db, echo, web")
	s.must("install-systemd")
	answerUDP(t, s.FromContainer("shop-echo-1"), 55)
	requireSame(t, "paths that are open after the takeover", onlyProxy, reach(s.Server))
	s.Shell("ufw delete allow proto tcp from ::/0 to any port 8080; ufw delete allow proto udp from ::/0 to any port 5300:5302")
	requireSame(t, "paths that are open with only our UFW rules", onlyProxy, reach(s.Server))
	requireSame(t, "data", "named\nanonymous", s.Run("docker", "exec", "shop-db-1", "cat", "/data/f", "/anonymous/f"))
	requireSame(t, "the vendor's file", vendorCompose, s.ReadFile(s.dir+"/compose.yaml"))
	requireSame(t, "the host reaches its own ports", true, answers(s.From(testhost.Server), "tcp", "127.0.0.1:5432") && answers(s.From(testhost.Server), "tcp", "192.168.77.10:8080"))
	requireSame(t, "a second run", false, s.must("install-web-gate").Changed || s.must("install-systemd").Changed)
	s.must("smoke")

	rules := func() string {
		return s.Shell("nft --stateless list table inet switchgate; cat /etc/ufw/user*.rules")
	}
	before := rules()
	s.Run("docker", "rm", "--force", "shop-web-1")
	s.must("repair")
	requireSame(t, "rules after a container is made anew", before, rules())
	requireSame(t, "the proxy is served", true, answers(s.From(testhost.Proxy), "tcp", "100.64.0.10:8080"))
}

func mustRefuseIn(t testing.TB, s inDir, rule string, args ...string) {
	t.Helper()
	if c := s.try(args...); c.Status != 1 || !c.Has(rule) {
		t.Fatalf("%v in %s: want a %s finding, got %s", args, s.dir, rule, c.Result)
	}
}

// smallStack writes a one-service stack that publishes port for from.
func smallStack(t testing.TB, s *harness.Server, name string, port int, from, networks string) inDir {
	d := inDir{s, t, "/opt/" + name}
	s.WriteFile(d.dir+"/compose.yaml", fmt.Sprintf(`services:
  web:
    image: busybox:local
    init: true
    restart: unless-stopped
    command: [httpd, -f, -p, "80"]
    ports: ["%d:80"]
    x-switchgate: {allow: [{port: %[1]d, from: %s}], host-ports: [5432]}
%s`, port, from, networks), 0o644)
	return d
}

func TestStacksDoNotDisturbEachOther(t *testing.T) {
	t.Parallel()
	s := harness.UpEmpty(t)
	s.Run("docker", "run", "--detach", "--init", "--name", "by-hand", "--publish", "7000:80", "busybox:local", "httpd", "-f", "-p", "80")
	open := func(want string) {
		t.Helper()
		var got []string
		var all sync.WaitGroup
		paths := []struct {
			place testhost.Place
			port  string
		}{{testhost.Proxy, "7000"}, {testhost.Proxy, "7001"}, {testhost.Proxy, "7002"}, {testhost.Stranger, "7001"}, {testhost.Stranger, "7002"}}
		got = make([]string, len(paths))
		for i, path := range paths {
			all.Go(func() {
				if answers(s.From(path.place), "tcp", "100.64.0.10:"+path.port) {
					got[i] = string(path.place) + ":" + path.port
				}
			})
		}
		all.Wait()
		requireSame(t, "open paths", want, strings.Join(strings.Fields(strings.Join(got, " ")), " "))
	}
	one, two := smallStack(t, s, "one", 7001, "["+proxyAddress+"]", ""), smallStack(t, s, "two", 7002, "none", "")
	one.install()
	two.install()
	open("proxy:7000 proxy:7001")
	untouched := s.Containers()

	// Opening a closed port takes the gate alone.
	smallStack(t, s, "two", 7002, "["+strangerAddress+"]", "").must("install-web-gate")
	open("proxy:7000 proxy:7001 stranger:7002")
	mustRefuseIn(t, inDir{s, t, "/"}, "stack-ambiguous", "rollback")
	two.must("rollback")
	open("proxy:7000 proxy:7001")
	requireSame(t, "generations of each", []int{1, 2}, []int{len(readHistory(s, "--stack", "one").Generations), len(readHistory(s, "--stack", "two").Generations)})

	bridge, subnet, _ := strings.Cut(s.Run("docker", "network", "inspect", "one_default", "--format",
		`{{index .Options "com.docker.network.bridge.name"}} {{(index .IPAM.Config 0).Subnet}}`), " ")
	for _, clash := range []struct {
		rule, networks string
		port           int
	}{
		{"port-clash", "", 7001},
		{"port-clash", "", 7000},
		{"subnet-clash", "networks: {default: {ipam: {config: [{subnet: " + subnet + "}]}}}", 7003},
		{"bridge-clash", "networks: {default: {driver_opts: {com.docker.network.bridge.name: " + bridge + "}}}", 7003},
	} {
		three := smallStack(t, s, "three", clash.port, "any", clash.networks)
		before := s.Snapshot()
		mustRefuseIn(t, three, clash.rule, "install-web-gate")
		requireSame(t, "the host after "+clash.rule, before, s.Snapshot())
	}

	database, err := s.From(testhost.Server).Listen(":5432")
	if err != nil {
		t.Fatal(err)
	}
	defer database.Close()
	gateway := strings.TrimSuffix(subnet, "0/24") + "1:5432"
	s.Run("ufw", "disable")
	requireSame(t, "a host port, from its own service, another stack, and a container by hand; and the last on its own gateway", []bool{true, false, false, true}, []bool{
		answers(s.FromContainer("one-web-1"), "tcp", gateway), answers(s.FromContainer("two-web-1"), "tcp", gateway),
		answers(s.FromContainer("by-hand"), "tcp", gateway), answers(s.FromContainer("by-hand"), "tcp", "172.17.0.1:5432"),
	})
	s.Run("ufw", "--force", "enable")

	two.must("uninstall", "--stack", "two")
	delete(untouched, "two-web-1")
	requireSame(t, "the other containers", untouched, s.Containers())
	open("proxy:7000 proxy:7001")
	one.must("status")
	one.must("uninstall")
	open("proxy:7000")
}

func TestTakeoverKeepsAnUnpinnedStackWorking(t *testing.T) {
	t.Parallel()
	s := smallStack(t, harness.UpEmpty(t), "shop", 7001, "["+proxyAddress+"]", "  client: {image: busybox:local, init: true, command: sleep 1d}\n")
	s.Shell("cd /opt/shop; docker compose up --detach; docker run --detach --init --name guest --network shop_default busybox:local sleep 1d")
	s.must("install-web-gate")
	running := s.Containers()
	mustRefuseIn(t, s, "network-in-use", "install-systemd")
	requireSame(t, "containers", running, s.Containers())
	s.Run("docker", "rm", "--force", "guest")

	editFile(t, s.Server, s.dir+"/compose.yaml", "sleep 1d", "sleep forever")
	mustRefuseIn(t, s, "unhealthy", "install-systemd")
	web := containerAddress(s.Server, "shop-web-1") + ":80"
	requireSame(t, "a sibling, the proxy, the stranger, and the LAN by direct routing", []bool{true, true, false, false}, []bool{
		answers(s.FromContainer("shop-client-1"), "tcp", web), answers(s.From(testhost.Proxy), "tcp", "100.64.0.10:7001"),
		answers(s.From(testhost.Stranger), "tcp", "100.64.0.10:7001"), answers(s.From(testhost.LAN), "tcp", web),
	})

	// An operator who forgets, and moves the port with plain Compose, can still close it.
	smallStack(t, s.Server, "shop", 7001, "["+proxyAddress+"]", "").install()
	smallStack(t, s.Server, "shop", 7002, "["+proxyAddress+"]", "")
	s.Shell("cd /opt/shop; docker compose down; docker compose up --detach --wait")
	stranger := func() bool { return answers(s.From(testhost.Stranger), "tcp", "100.64.0.10:7002") }
	requireSame(t, "the stranger gets in", true, stranger())
	mustRefuseIn(t, s, "port-unguarded", "status")
	s.must("install-web-gate")
	requireSame(t, "the stranger gets in", false, stranger())
	s.must("install-systemd")
	s.must("status")
}
