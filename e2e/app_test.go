package e2e

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"switchgate/e2e/harness"
	"switchgate/internal/testhost"
)

// app is a stack whose every start adds its image's version to a file on its data, and which then serves that version.
type app struct {
	door
	// journal is where that file is on the host.
	journal string
}

const (
	appUnit    = "switchgate-stack-app.service"
	appCompose = `services:
  web:
    image: app:latest
    restart: unless-stopped
    ports: ["9000:80"]
    volumes: ["data:/data"]
    x-switchgate: {allow: [{port: 9000, from: [` + proxyAddress + `]}]}
volumes: {data: {}}
`
	servesOnceHealthy = `healthcheck: {test: [CMD, wget, -qO-, "http://127.0.0.1/"], interval: 200ms, start_period: 5m}`
)

// newApp has version 1 under the name app:latest, and nothing installed.
func newApp(t *testing.T) app {
	t.Helper()
	t.Parallel()
	a := app{door{inDir{harness.UpEmpty(t), t, "/opt/app"}, "app", 9000}, "/var/lib/docker/volumes/app_data/_data/started"}
	a.Shell("docker export $(docker create --name blank busybox:local true) >/root/busybox.tar; docker rm blank")
	a.WriteFile(a.dir+"/compose.yaml", appCompose, 0o644)
	a.publish("app:latest", 1, "")
	return a
}

func runningApp(t *testing.T) app {
	t.Helper()
	a := newApp(t)
	a.must("up")
	return a
}

// publish moves a name to a new image, as a pull would. The image runs script before it serves.
func (a app) publish(name string, version int, script string) {
	command := fmt.Sprintf("CMD mkdir -p /data /tmp/www; echo %d >>/data/started; %s; echo %[1]d >/tmp/www/index.html; exec httpd -f -p 80 -h /tmp/www",
		version, cmp.Or(script, "true"))
	a.Run("docker", "import", "--change=STOPSIGNAL SIGKILL", "--change", command, "/root/busybox.tar", name)
}

func (a app) override(text string) { a.WriteFile(a.dir+"/compose.override.yaml", text, 0o644) }

func (a app) sh(script string) {
	a.t.Helper()
	a.Shell("cd " + a.dir + "; " + script)
}

// served returns what the admitted peer gets, or "".
func (a app) served() string {
	conn, err := a.From(testhost.Proxy).Dial("tcp", a.address(), time.Second)
	if err != nil {
		return ""
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(5 * time.Second))
	fmt.Fprint(conn, "GET / HTTP/1.0\r\n\r\n")
	answer, _ := io.ReadAll(conn)
	head, body, _ := strings.Cut(string(answer), "\r\n\r\n")
	if !strings.Contains(head, strconv.Itoa(http.StatusOK)) {
		return ""
	}
	return strings.TrimSpace(body)
}

func (a app) requireServed(want, when string) {
	a.t.Helper()
	for deadline := time.Now().Add(time.Minute); a.served() != want; time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			a.t.Fatalf("%s, the peer gets %q and not %q\n%s", when, a.served(), want,
				a.Shell("docker ps --all; journalctl --lines=25 --unit='switchgate-[srw]*'"))
		}
	}
	if a.opensTo(strangerAddress) {
		a.t.Fatalf("%s, a stranger gets in", when)
	}
}

// versions lists what has run on the data, without repeats.
func (a app) versions() string {
	return strings.Join(slices.Compact(strings.Fields(a.ReadFile(a.journal))), " ")
}

// awaitNoted waits until the watcher has seen all that Docker has done. It needs a moment, and a power cut here takes none.
func (a app) awaitNoted() {
	a.t.Helper()
	a.Eventually("the watcher has caught up", func() bool {
		id := a.Shell("docker images --quiet --no-trunc app:latest")
		return id == "" || strings.Contains(a.ReadFile("/var/lib/switchgate/app/ran.json"), `"named":"`+id+`"`)
	})
}

// powerCut does not wait for the whole boot, which a stack that cannot start holds up.
func (a app) powerCut() {
	a.CutPower()
	a.PowerOn()
	a.Eventually("Docker is up", func() bool { return a.Try("systemctl", "is-active", "docker").Status == 0 })
}

func (a app) awaitUnitSays(text string) {
	a.t.Helper()
	a.Eventually("the unit says: "+text, func() bool { return strings.Contains(a.Try("journalctl", "--boot", "--unit", appUnit).Stdout, text) })
}

// autoUpdate replaces the container as Watchtower does: the same request, on what the image's name leads to now.
func (a app) autoUpdate() {
	a.Shell(`request=$(docker inspect "$1" | jq '.[0] | (.Config | del(.Cmd, .Hostname)) + {HostConfig,
			NetworkingConfig: {EndpointsConfig: (.NetworkSettings.Networks | map_values({IPAMConfig, Aliases}))}}')
		docker rm --force "$1"
		curl -sSf --unix-socket /run/docker.sock -H 'Content-Type: application/json' -d "$request" "http://docker/containers/create?name=$1"
		docker start "$1"`, "app-web-1")
}

func (a app) imageName() string {
	return a.Run("docker", "inspect", "--format={{.Config.Image}}", "app-web-1")
}
