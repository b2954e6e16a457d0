package e2e

import (
	"strings"
	"testing"
)

func TestEditedConfigIsDeployedAndRolledBack(t *testing.T) {
	a := newApp(t)
	a.override(`services:
  web:
    user: "7"
    command: [sh, -c, "mkdir /tmp/www; cat /page /run/secrets/key | xargs >/tmp/www/index.html; grep -q broken /page || exec httpd -f -p 80 -h /tmp/www; exit 1"]
    configs: [{source: page, target: /page}]
    secrets: [key]
configs: {page: {file: ./page}}
secrets: {key: {file: ./key}}`)
	write := func(text string) {
		a.sh("echo " + text + " >page; echo key-" + text + " >key; chown 7 key; chmod 400 key")
	}
	write("first")
	a.must("up")
	write("second")
	a.Run("docker", "restart", "app-web-1")
	a.requireServed("first key-first", "before the edit is installed")
	a.must("up")
	a.requireServed("second key-second", "after the install")
	a.must("rollback")
	a.requireServed("first key-first", "after the rollback")
	requireSame(t, "the user's file", "second\n", a.ReadFile(a.dir+"/page"))

	write("broken")
	mustRefuseIn(t, a.inDir, "unhealthy", "up")
	a.requireServed("first key-first", "after a broken edit")
}

func TestRollbackThatCrashesSaysSoAndGoesForwardAgain(t *testing.T) {
	a := newApp(t)
	a.publish("app:latest", 1, "[ ! -e /data/migrated ] || exit 1")
	a.must("up")
	a.publish("app:latest", 2, "touch /data/migrated")
	a.must("up")
	mustRefuseIn(t, a.inDir, "unhealthy", "rollback")
	a.requireServed("2", "after the rollback failed")
	a.must("status")
}

func TestImagesArePulledAsComposePullsThem(t *testing.T) {
	a := newApp(t)
	const name = "127.0.0.1:5000/app:latest"
	a.WriteFile("/root/registry.yml", "version: 0.1\nstorage: {filesystem: {rootdirectory: /root/registry}}\nhttp: {addr: '127.0.0.1:5000'}\n", 0o600)
	a.Run("systemd-run", "docker-registry", "serve", "/root/registry.yml")
	a.Eventually("the registry answers", func() bool { return a.Try("curl", "-sf", "http://127.0.0.1:5000/v2/").Status == 0 })
	push := func(version int) {
		before := a.Run("docker", "images", "--quiet", name)
		a.publish(name, version, "")
		a.Shell(`docker push "$1"; docker rmi "$1"; [ -z "$2" ] || docker tag "$2" "$1"`, name, before)
	}
	with := func(settings string) { a.override(`services: {web: {image: "` + name + `", ` + settings + `}}`) }

	push(1)
	with("pull_policy: never")
	mustRefuseIn(t, a.inDir, "image-missing", "up")
	with("")
	a.must("up")
	push(2)
	requireSame(t, "a run with no --pull changes something", false, a.must("up").Changed)
	a.must("up", "--pull")
	a.requireServed("2", "after --pull")

	push(3)
	a.WriteFile(a.dir+"/Dockerfile", "FROM busybox:local\nRUN false\n", 0o644)
	with("build: ., pull_policy: always")
	a.must("up")
	a.requireServed("3", "with a policy that prefers the registry to a build")

	a.Run("docker", "image", "prune", "--all", "--force")
	requireSame(t, "the user's name outlasts a prune", false, a.Run("docker", "images", "--quiet", name) == "")
}

func TestComposeFailureShowsItsCauseAndNoSecret(t *testing.T) {
	a := runningApp(t)
	const secret = "Zq81-pw"
	a.WriteFile(a.dir+"/.env", "SETTING="+secret+"\n", 0o600)
	a.override(`services: {web: {logging: {driver: json-file, options: {max-file: "${SETTING}"}}}}`)
	failed := a.try("up")
	if !failed.Has("compose-failed") || strings.Contains(failed.Stdout, "exit status") || strings.Contains(failed.Stdout, "Zq81") {
		t.Fatal(failed.Result)
	}
	a.requireServed("1", "after the undo")
}

func TestHooksAndProvidersWorkAsInCompose(t *testing.T) {
	a := newApp(t)
	a.UseCompose5()
	a.WriteFile("/usr/local/bin/cloud", `#!/bin/sh
case " $* " in *" up "*) echo '{"type": "setenv", "message": "URL=given"}' ;; *" down "*) touch /root/deleted ;; esac
`, 0o755)
	with := func(mode string) {
		a.override(`services:
  queue: {provider: {type: cloud}, x-switchgate: {accept: {privileged: it is our own program}}}
  web: {depends_on: [queue], environment: {MODE: ` + mode + `}, pre_stop: [{command: [touch, /data/drained]}]}`)
	}
	for _, mode := range []string{"first", "second"} {
		with(mode)
		a.must("up")
		requireSame(t, "the provider's variable", "given", a.Run("docker", "exec", "app-web-1", "sh", "-c", "echo $QUEUE_URL"))
		a.must("status")
	}
	const drained = "/var/lib/docker/volumes/app_data/_data/drained"
	a.Shell("rm -f " + drained + "; systemctl stop " + appUnit)
	requireSame(t, "the hook has run", true, a.Exists(drained))

	// Compose 5 would make anew a network that differs from its file.
	a.publish("app:latest", 2, "")
	a.sh("docker compose down; rm /root/deleted; docker compose up --detach")
	containers := a.Run("docker", "ps", "--quiet")
	a.Run("systemctl", "start", appUnit)
	a.requireServed("2", "after the unit's start")
	requireSame(t, "the containers", containers, a.Run("docker", "ps", "--quiet"))
	a.must("up")
	a.must("uninstall")
	requireSame(t, "the provider was told to delete its data", false, a.Exists("/root/deleted"))
}

func TestUndoKeepsAContainersMACAddressAndImageName(t *testing.T) {
	a := newApp(t)
	const settings = `networks: {default: {mac_address: "02:00:00:aa:bb:cc"}}`
	a.override("services: {web: {" + settings + "}}")
	a.sh("docker compose up --detach")
	a.override("services: {web: {command: 'false', restart: 'no', " + settings + "}}")
	mustRefuseIn(t, a.inDir, "unhealthy", "up")
	a.requireServed("1", "after the undo")
	requireSame(t, "the address", "02:00:00:aa:bb:cc", a.Run("docker", "exec", "app-web-1", "cat", "/sys/class/net/eth0/address"))
	requireSame(t, "the image's name", "app:latest", a.imageName())
}

func TestUsernsRemapIsRefusedByName(t *testing.T) {
	a := newApp(t)
	a.Shell("mkdir -p /srv/data; touch /srv/data/row; chown -R 101000 /srv/data")
	a.override(`services: {web: {user: "1000", volumes: ["/srv/data:/data"]}}`)
	requireMention(t, []string{a.try("up").Stdout}, "chown")
	a.WriteFile("/etc/docker/daemon.json", `{"userns-remap": "default"}`, 0o644)
	if refused := a.try("up"); !refused.Has("userns-remap") || strings.Contains(refused.Stdout, "chown") {
		t.Fatal(refused.Result)
	}
}

func TestHandedBackContainersRunOnAndReturnAtBoot(t *testing.T) {
	for _, command := range [][]string{{"uninstall-systemd"}, {"uninstall", "--keep-running"}} {
		t.Run(command[0], func(t *testing.T) {
			a := newApp(t)
			a.WriteFile(a.dir+"/page", "text", 0o644)
			a.override(`services:
  web: {configs: [page], x-switchgate: {agent-binary: true}}
  worker: {image: "busybox:local", init: true, command: sleep 1000d}
configs: {page: {file: ./page}}`)
			a.must("up")
			containers := a.Containers()
			requireMention(t, a.must(command...).Notes, "/var/lib/switchgate/app/files/")
			requireSame(t, "the containers", containers, a.Containers())
			requireSame(t, "a second run changes something", false, a.must(command...).Changed)

			a.Reboot()
			gated := command[0] == "uninstall-systemd"
			a.Eventually("both containers are back", func() bool { return a.served() == "1" && len(strings.Fields(a.Run("docker", "ps", "--quiet"))) == 2 })
			requireSame(t, "a stranger gets in", !gated, a.opensTo(strangerAddress))
			requireSame(t, "the stack's units", "", a.Shell("ls /etc/systemd/system | grep -E 'switchgate-(stack|watch)' || true"))
			if gated {
				a.must("status")
			}

			a.must("up")
			a.requireServed("1", "once it is installed again")
			a.must("uninstall")
			requireSame(t, "what is left", "", a.Shell("find /etc /var/lib /usr/local/libexec /run/switchgate-started -maxdepth 3 -name '*switchgate*' 2>/dev/null || true"))
		})
	}
}
