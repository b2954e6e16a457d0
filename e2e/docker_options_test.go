package e2e

import (
	"testing"

	"switchgate/e2e/harness"
	"switchgate/templates"
)

func TestLiveRestoreAndNoUserlandProxy(t *testing.T) {
	t.Parallel()
	s := harness.Up(t)
	s.WriteFile("/etc/docker/daemon.json", `{"live-restore": true, "userland-proxy": false}`, 0o644)
	restartDocker(s)
	installBoth(t, s)
	requireGated(t, s, "with no docker-proxy")
	s.MustSwitchgate("smoke")

	process := func() string { return s.Run("docker", "inspect", "--format={{.State.Pid}}", "switchyard-web-1") }
	before := process()
	restartDocker(s)
	requireSame(t, "the web container's process after Docker's restart", before, process())
	requireGated(t, s, "after Docker's restart")
	s.MustSwitchgate("status")

	s.Run("systemctl", "stop", templates.StackUnit("switchyard"))
	requireSame(t, "the web container's process after its unit's stop", "0", process())
}
