package e2e

import (
	"strconv"
	"strings"
	"syscall"
	"testing"

	"switchgate/internal/testhost"
)

func TestUpdateByOtherToolsIsNeverUndone(t *testing.T) {
	for name, update := range map[string]func(app){
		"plain Compose":   func(a app) { a.sh("docker compose up --detach") },
		"an auto-updater": func(a app) { a.autoUpdate() },
	} {
		t.Run(name, func(t *testing.T) {
			a := runningApp(t)
			requireSame(t, "the image's name", "app:latest", a.imageName())
			a.publish("app:latest", 2, "")
			second := a.Run("docker", "images", "--quiet", "app:latest")
			update(a)
			a.requireServed("2", "after the update")
			// A name that moves on is no reason to run what it now leads to.
			a.publish("app:latest", 3, "")
			mustRefuseIn(t, a.inDir, "drift", "status")

			for _, event := range []func(){
				func() { a.Run("systemctl", "restart", "docker") },
				a.powerCut,
				func() { a.must("repair") },
				func() {
					a.Eventually("the image has a tag again", func() bool { return a.Run("docker", "inspect", "--format={{.RepoTags}}", second) != "[]" })
					a.sh("docker compose down; docker system prune --force")
					a.powerCut()
				},
				func() {
					a.sh("systemctl stop " + appUnit + "; docker container prune --force; systemctl start " + appUnit)
				},
			} {
				event()
				a.requireServed("2", "after a restart")
			}
			requireSame(t, "the versions on the data", "1 2", a.versions())

			a.must("install-systemd")
			a.must("status")
			requireSame(t, "the image's name once adopted", "app:latest", a.imageName())
			a.must("rollback")
			a.requireServed("2", "after a rollback of the change from 2 to 3")
			requireMention(t, []string{a.imageName()}, "switchgate.invalid/")
		})
	}
}

func TestRollbackChangesOnlyTheImagesThatItsGenerationDid(t *testing.T) {
	a := runningApp(t)
	a.override(`services: {web: {environment: {MODE: second}}}`)
	a.must("up")
	a.publish("app:latest", 2, "")
	a.autoUpdate()
	a.must("rollback")
	a.requireServed("2", "after a rollback of a setting")
	requireSame(t, "the setting", "", a.Shell("docker exec app-web-1 env | grep MODE || true"))

	a.must("up")
	requireSame(t, "the rollback of an adoption says that the image stays", true, a.must("rollback").Has("image-stays"))
	a.publish("app:latest", 3, "")
	a.must("up")
	a.publish("app:latest", 4, "")
	a.autoUpdate()
	latest := a.Run("docker", "images", "--quiet", "app:latest")
	requireSame(t, "the rollback says that the image stays", true, a.must("rollback").Has("image-stays"))
	a.requireServed("4", "after a rollback past another update")
	requireSame(t, "the user's tag", latest, a.Run("docker", "images", "--quiet", "app:latest"))
	requireSame(t, "the versions on the data", "1 2 3 4", a.versions())
}

func TestOlderImageInTheFilesIsRefused(t *testing.T) {
	a := runningApp(t)
	a.Run("docker", "tag", "app:latest", "app:1")
	a.publish("app:latest", 2, "")
	a.must("up")
	a.override(`services: {web: {image: "app:1"}}`)
	mustRefuseIn(t, a.inDir, "image-older", "up")
	requireSame(t, "the versions on the data", "1 2", a.versions())
	a.must("up", "--force")
	a.requireServed("1", "with --force")
}

func TestWhatCannotBeKnownIsRefused(t *testing.T) {
	a := runningApp(t)
	a.Run("systemctl", "stop", "switchgate-watch")
	a.publish("app:latest", 2, "")
	a.sh("docker compose up --detach; docker compose down")
	a.powerCut()
	a.awaitUnitSays("may have run on its data unseen")
	a.must("up")
	a.requireServed("2", "after the command that it names")

	// The operator has moved the data, so the stored definition would bring back the old.
	a.override(`services: {web: {volumes: ["moved:/data"]}}` + "\nvolumes: {moved: {}}")
	a.sh("docker compose up --detach")
	a.Run("systemctl", "restart", "docker")
	a.must("repair")
	requireMention(t, []string{a.Run("docker", "inspect", "--format={{.Mounts}}", "app-web-1")}, "app_moved")
	a.sh("docker compose down")
	mustRefuseIn(t, a.inDir, "image-unknown", "repair")

	a.must("up")
	a.sh("docker compose down --volumes")
	mustRefuseIn(t, a.inDir, "data-missing", "repair")
	mustRefuseIn(t, a.inDir, "data-missing", "up")
	a.Shell("sleep 1; docker volume create app_moved; systemctl restart " + appUnit + " || true")
	a.awaitUnitSays("made anew")
	requireSame(t, "containers", 0, len(a.Shell("docker ps --quiet")))
	a.must("repair")
	a.requireServed("2", "once the volume is restored")
}

func TestFailedReleaseStaysOnceItHasRunOnData(t *testing.T) {
	a := newApp(t)
	a.override("services: {web: {" + servesOnceHealthy + "}}")
	a.must("up")

	a.publish("app:latest", 2, "until [ -e /data/migrated ]; do sleep 0.1; done")
	mustRefuseIn(t, a.inDir, "release-failed", "up", "--timeout=2s")
	mustRefuseIn(t, a.inDir, "release-failed", "status")
	a.Run("docker", "exec", "app-web-1", "touch", "/data/migrated")
	a.requireServed("2", "once the migration has finished")
	a.must("repair")
	a.must("status")
	requireSame(t, "the starts", "1\n2\n", a.ReadFile(a.journal))

	for i, end := range []func(*testhost.Process){func(p *testhost.Process) { p.Kill() }, func(*testhost.Process) { a.powerCut() }} {
		version := 3 + i
		a.publish("app:latest", version, "sleep 1000d")
		install := a.start("up")
		a.Eventually("the new image runs", func() bool { return strings.HasSuffix(a.versions(), strconv.Itoa(version)) })
		end(install)
		a.Eventually("the release is marked", func() bool { return a.try("status").Has("release-failed") })
	}
	requireSame(t, "the versions on the data", "1 2 3 4", a.versions())
}

func TestFailureBeforeTheNewImageRunsIsRolledBack(t *testing.T) {
	a := runningApp(t)
	a.publish("app:latest", 2, "")
	a.autoUpdate()
	a.publish("app:latest", 3, "")
	a.override(`services: {web: {entrypoint: [/missing]}}`)
	if failed := a.try("up"); failed.OK || failed.Has("release-failed") {
		t.Fatal(failed.Result)
	}
	a.requireServed("2", "after the undo")
	requireSame(t, "the versions on the data", "1 2", a.versions())
}

func TestUnconfirmedReleaseStaysAndItsGateReverts(t *testing.T) {
	a := runningApp(t)
	a.publish("app:latest", 2, "")
	editFile(t, a.Server, a.dir+"/compose.yaml", proxyAddress, proxyAddress+", "+strangerAddress)
	a.must("up", "--confirm-within=1h")
	a.require("before the revert", proxyAddress, strangerAddress)
	a.Run("docker", "stop", "app-web-1")
	a.must("repair")
	a.powerCut()
	a.requireServed("2", "after the revert")
	a.Eventually("the release is marked", func() bool { return a.try("status").Has("release-failed") })
	a.must("rollback")
	a.requireServed("1", "after a rollback")
	requireSame(t, "the versions on the data", "1 2 1", a.versions())
}

func TestMissingDataIsAwaitedAndNeverMade(t *testing.T) {
	a := newApp(t)
	const mount = "mount --bind /srv/disk /mnt/disk"
	a.Shell("mkdir -p /srv/disk /mnt/disk; " + mount)
	a.override(`services: {web: {volumes: ["/mnt/disk/app:/data"]}}`)
	a.must("up")
	a.override(`services: {web: {volumes: ["/mnt/disk/app:/data"], environment: {MODE: second}}}`)
	a.must("up")

	a.powerCut()
	a.awaitUnitSays("not mounted")
	for _, command := range [][]string{{"repair"}, {"up"}, {"rollback", "--timeout=1s"}} {
		mustRefuseIn(t, a.inDir, "data-missing", command...)
	}
	requireSame(t, "what is under the mount point", "", a.Run("ls", "/mnt/disk"))

	// A directory of that name on another file system is not the data.
	a.Run("mkdir", "/mnt/disk/app")
	mustRefuseIn(t, a.inDir, "data-missing", "repair")
	requireSame(t, "what is in its place", "", a.Run("ls", "/mnt/disk/app"))
	a.Shell(mount)
	a.requireServed("1", "once the disk is there")
}

func TestServicesStartInOrderAfterAnyEnd(t *testing.T) {
	a := newApp(t)
	a.publish("db:1", 1, "rm -f /tmp/www/index.html; sleep 2")
	a.publish("app:latest", 1, "wget -qO- http://db/ || echo early >>/data/started")
	a.override(`services:
  db: {image: "db:1", restart: always, ` + servesOnceHealthy + `}
  web: {restart: always, depends_on: {db: {condition: service_healthy}}}`)
	a.must("up")
	for _, end := range []func(){
		a.powerCut,
		func() { a.Run("systemctl", "restart", "docker") },
		func() { a.Shell("kill -KILL $(cat /run/docker.pid)") },
	} {
		starts := len(a.ReadFile(a.journal))
		end()
		a.Eventually("the service has started again", func() bool { return len(a.ReadFile(a.journal)) > starts })
		a.requireServed("1", "after the end")
		a.WaitBooted()
	}
	requireSame(t, "what the service found", "1", a.versions())

	a.Shell("kill -KILL $(docker inspect --format '{{.State.Pid}}' app-web-1)")
	a.Eventually("the restart policy still works", func() bool {
		return a.Run("docker", "inspect", "--format={{.RestartCount}} {{.State.Running}}", "app-web-1") == "1 true"
	})
}

func TestPrunesBreakNeitherStartNorStop(t *testing.T) {
	a := newApp(t)
	a.publish("job:1", 1, "exit 0")
	a.override(`services:
  job: {image: "job:1"}
  web: {volumes: [/anonymous], depends_on: {job: {condition: service_completed_successfully}}}`)
	a.must("up")
	a.Run("docker", "exec", "app-web-1", "touch", "/anonymous/kept")
	for _, script := range []string{
		"docker container prune --force; switchgate status; systemctl restart " + appUnit,
		"docker system prune --all --force; switchgate status; systemctl restart " + appUnit,
		"systemctl stop " + appUnit + "; test -z \"$(docker ps --quiet)\"; docker system prune --force; systemctl start " + appUnit,
		"echo 'services: {web: {volumes: [/anonymous]}}' >compose.override.yaml; switchgate uninstall; switchgate up",
	} {
		a.sh(script)
		a.requireServed("1", "after "+script)
		a.Run("docker", "exec", "app-web-1", "test", "-e", "/anonymous/kept")
	}
}

func TestFinishedJobFollowsAnUpdateOfItsImage(t *testing.T) {
	a := newApp(t)
	a.override(`services:
  migrate: {image: "app:latest", volumes: ["data:/data"], environment: {JOB: "1"}}
  web: {depends_on: {migrate: {condition: service_completed_successfully}}}`)
	const jobEnds = `[ -z "$JOB" ] || exit 0`
	a.publish("app:latest", 1, jobEnds)
	a.must("up")
	a.publish("app:latest", 2, jobEnds)
	a.autoUpdate()
	a.requireServed("2", "after the update")
	a.powerCut()
	a.requireServed("2", "after a boot")
	requireSame(t, "the versions on the data", "1 2", a.versions())
}

func TestSubnetThatDockerHasGivenAwayIsLeft(t *testing.T) {
	a := runningApp(t)
	a.override(`services: {web: {environment: {MODE: second}}}`)
	a.must("up")
	subnet := a.Run("docker", "network", "inspect", "--format={{(index .IPAM.Config 0).Subnet}}", "app_default")
	a.sh("docker compose down; docker network create --subnet " + subnet + ` theirs
		for name in one two; do docker run --detach --init --network theirs --name $name busybox:local httpd -f; done`)
	a.Eventually("the other network's containers talk", func() bool { return answers(a.FromContainer("one"), "tcp", containerAddress(a.Server, "two")+":80") })
	a.Run("systemctl", "restart", appUnit)
	a.requireServed("1", "on another subnet")
	a.must("status")
	a.must("rollback")
	a.requireServed("1", "after a rollback")
}

func TestProvisionalUpThatFailsRevertsItsGateAtOnce(t *testing.T) {
	a := runningApp(t)
	editFile(t, a.Server, a.dir+"/compose.yaml", proxyAddress, strangerAddress)
	a.override(`services: {web: {command: "false", restart: "no"}}`)
	mustRefuseIn(t, a.inDir, "unhealthy", "up", "--confirm-within=1h")
	a.requireServed("1", "after the failure")
	a.must("status")
}

func TestAttemptIsJudgedOnceDockerAnswersAgain(t *testing.T) {
	a := newApp(t)
	a.override("services: {web: {" + servesOnceHealthy + "}}")
	a.must("up")
	a.publish("app:latest", 2, "sleep 1000d")
	install := a.start("up")
	a.Eventually("the new image runs", func() bool { return a.versions() == "1 2" })
	thaw := freezeDocker(a.Server)
	install.Signal(syscall.SIGTERM)
	if outcome := a.Decode(install.Wait()); !outcome.Has("undo-failed") {
		t.Fatal(outcome.Result)
	}
	thaw()
	a.Eventually("the release is marked", func() bool { return a.try("status").Has("release-failed") })
	requireSame(t, "the versions on the data", "1 2", a.versions())
}

func TestStoppedServerIsNotTakenForACompletedJob(t *testing.T) {
	a := newApp(t)
	a.override(`services: {db: {image: "busybox:local", command: [sh, -c, 'trap "exit 0" TERM; sleep 1d & wait'], volumes: ["db:/db"]}}` + "\nvolumes: {db: {}}")
	a.must("up")
	a.sh("docker compose stop db")
	mustRefuseIn(t, a.inDir, "drift", "status")
	a.sh("docker container prune --force; docker volume rm app_db")
	mustRefuseIn(t, a.inDir, "data-missing", "repair")
}

func TestRenamedServiceKeepsItsDatasHistory(t *testing.T) {
	a := runningApp(t)
	a.Run("docker", "tag", "app:latest", "app:1")
	a.override(`services: {web: {environment: {MODE: second}}}`)
	a.must("up")
	a.publish("app:latest", 2, "")
	a.sh("rm compose.override.yaml; docker compose down; sed -i 's/^  web:/  site:/' compose.yaml; docker compose up --detach")
	a.Eventually("the new image runs", func() bool { return a.versions() == "1 2" })
	mustRefuseIn(t, a.inDir, "image-older", "rollback")

	a.sh("sed -i 's/^  site:/  third:/; s/app:latest/app:1/' compose.yaml")
	mustRefuseIn(t, a.inDir, "image-older", "up")
	requireSame(t, "the versions on the data", "1 2", a.versions())
	a.must("up", "--force")
	a.sh("docker compose down")
	a.must("repair")
	a.requireServed("1", "once that is forced")
}

func TestStartLeavesWhatToolsAndScalingHaveLeft(t *testing.T) {
	a := newApp(t)
	a.publish("app:unseen", 0, "")
	a.publish("app:earlier", 1, "")
	a.override(`services:
  web: {image: "app:${VERSION:-earlier}"}
  worker: {image: "busybox:local", init: true, command: sleep 1000d}`)
	a.must("up")
	a.publish("app:latest", 2, "")
	a.WriteFile(a.dir+"/.env", "VERSION=latest\n", 0o600)
	a.must("up")
	a.sh("for tool in earlier unseen; do VERSION=$tool docker compose run --rm -T --no-deps web true; done; switchgate status")
	a.sh("docker compose up --detach --no-recreate --scale worker=3")
	containers := a.Shell("docker ps --quiet | sort")
	a.sh("systemctl restart docker; systemctl start " + appUnit)
	a.requireServed("2", "after a restart")
	requireSame(t, "the containers", containers, a.Shell("docker ps --quiet | sort"))
}
