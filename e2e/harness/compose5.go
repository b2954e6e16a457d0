package harness

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

const (
	// compose5Dir is where .ci/run installs Compose 5, beside the test host's cache.
	compose5Dir     = "/var/tmp/switchgate-compose5"
	compose5Install = "micromamba create -y -p " + compose5Dir + " -c conda-forge docker-compose=5"
	composePlugin   = "/usr/libexec/docker/cli-plugins/docker-compose"
)

// UseCompose5 replaces the server's `docker compose`, which is Debian's 2.26, with Compose 5.
// Where that is not installed it skips the test, except in CI, where a skip would pass for a result.
func (s *Server) UseCompose5() {
	s.t.Helper()
	program, err := os.ReadFile(compose5Dir + "/bin/docker-compose")
	if errors.Is(err, fs.ErrNotExist) {
		const reason = "this needs Compose 5; install it as root with `" + compose5Install + "`"
		if os.Getenv("CI") == "true" {
			s.t.Fatalf(reason)
		}
		s.t.Skipf(reason)
	}
	s.check("read Compose 5", err)

	// Anyone can create a directory in /var/tmp, and root runs what this one holds.
	var dir unix.Stat_t
	s.check("inspect Compose 5", unix.Lstat(compose5Dir, &dir))
	if dir.Uid != 0 || dir.Mode&0o022 != 0 {
		s.t.Fatalf("%s must be a directory that only root can write; remove it, and run `%s` as root", compose5Dir, compose5Install)
	}
	s.WriteFile(composePlugin, string(program), 0o755)
}
