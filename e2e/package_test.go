package e2e

import (
	"runtime"
	"strings"
	"testing"

	"switchgate/e2e/harness"
	"switchgate/internal/testhost"
)

// asOperator runs a script in the stack's directory, as a user who is not root but has sudo.
func asOperator(s *harness.Server, script string) string {
	return s.Run("sudo", "-u", "deploy", "bash", "-euo", "pipefail", "-c", "cd "+harness.StackDir+"\n"+script)
}

func layOutForOperator(s *harness.Server) {
	s.LayOutExample()
	s.Run("chown", "-R", "deploy:", harness.StackDir)
}

func TestDebAloneDeploysAndItsUpgradeAndRemovalLeaveTheGate(t *testing.T) {
	t.Parallel()
	source, s := newClone(t), harness.UpBare(t)
	layOutForOperator(s)
	source.shell(`make package ARCHITECTURES="$1"`, runtime.GOARCH)
	s.CopyIn(source.dir+"/dist", "/opt/old")
	oldCommit := source.commit()
	source.shell(`git commit --quiet --allow-empty --message Release && git tag v1.0.0 && make package ARCHITECTURES="$1"`, runtime.GOARCH)
	s.CopyIn(source.dir+"/dist", "/opt/new")

	// The probe's silence means something only because the stranger gets in without the gate.
	s.Compose("up", "--detach")
	s.WaitServing()
	requireSame(t, "the stranger gets in at first", true, harness.Visit(s.From(testhost.Stranger), harness.Web).Connected)

	asOperator(s, `sudo dpkg --install /opt/old/*.deb && production-config-check && sudo install-web-gate`)
	requireSame(t, "the version", "switchgate version "+oldCommit, asOperator(s, `switchgate --version`))
	requireManual(t, s, "/usr")
	stranger := s.Probe(s.From(testhost.Stranger), harness.Web, 200)

	asOperator(s, `sudo install-systemd`)
	s.SetPeer("100.64.0.21")
	asOperator(s, `sudo install-web-gate && sudo switchgate rollback`)
	s.SetPeer(proxyAddress)
	settleSystemd(s)
	requireGated(t, s, "after the rollback")

	before := s.Snapshot()
	asOperator(s, `sudo apt-get install --yes /opt/new/*.deb`) // apt would refuse a downgrade
	requireSame(t, "the new version", "switchgate version v1.0.0-0-g"+source.commit(), asOperator(s, `switchgate --version`))
	requireSame(t, "the host after the upgrade", before, s.Snapshot())

	asOperator(s, `sudo install-web-gate && sudo switchgate status`)
	guardProgram := s.Shell(`/proc/$(systemctl show --value --property=MainPID switchgate-gate.service)/exe --version`)
	requireMention(t, []string{guardProgram}, source.commit())
	requireSame(t, "the containers under the new guard", before.Containers, s.Containers())

	settleSystemd(s)
	before = s.Snapshot()
	asOperator(s, `sudo apt-get purge --yes --autoremove switchgate`)
	requireSame(t, "the command is still there", false, s.Exists("/usr/bin/switchgate"))
	requireSame(t, "the host after the removal", before, s.Snapshot())
	s.Reboot()
	requireGated(t, s, "after the removal and a reboot")
	if tally := stranger.Stop(); tally.Connected != 0 || tally.Attempts < 200 {
		t.Errorf("the stranger should try throughout and never connect: %+v", tally)
	}

	t.Run("tarball", func(t *testing.T) {
		s := s.With(t)
		s.Shell(`cd /opt/new && sha256sum --check SHA256SUMS && tar --extract --file *.tar.gz --strip-components=1 --no-overwrite-dir --directory /usr/local`)
		requireManual(t, s, "/usr/local")
		asOperator(s, `sudo switchgate status`)
	})
}

// requireManual checks the commands, man pages and bash completions that are installed under prefix.
func requireManual(t *testing.T, s *harness.Server, prefix string) {
	t.Helper()
	s.Run(prefix+"/bin/switchgate-agent", "--help")
	for _, c := range []struct{ command, typed, completed, page string }{
		{"switchgate", "roll", "rollback", "switchgate-rollback"},
		{"install-web-gate", "--conf", "--confirm-within", "install-web-gate"},
		{"install-systemd", "--time", "--timeout", "install-systemd"},
		{"production-config-check", "--env", "--env-file", "production-config-check"},
	} {
		requireSame(t, "the command", prefix+"/bin/"+c.command, s.Shell(`command -v "$1"`, c.command))
		requireSame(t, "the completion for "+c.command, c.completed, s.Run("bash", "-c", `
			source /usr/share/bash-completion/bash_completion && source "$0/share/bash-completion/completions/$1"
			COMP_WORDS=("$@") COMP_CWORD=1 COMP_LINE="$*"; COMP_POINT=${#COMP_LINE}
			"__start_$1"; echo "${COMPREPLY[@]}"`, prefix, c.command, c.typed))

		page := s.Run("zcat", prefix+"/share/man/man1/"+c.page+".1.gz")
		if target, isLink := strings.CutPrefix(page, ".so "); isLink {
			page = s.Run("zcat", prefix+"/share/man/"+target+".gz")
		}
		requireMention(t, []string{page}, c.completed)
	}
}

func TestCloneInstallsAndItsScriptsDeployUnderSudo(t *testing.T) {
	t.Parallel()
	source, s := newClone(t), harness.UpBare(t)
	layOutForOperator(s)
	source.shell(`make install DESTDIR=../staged`)

	// The server has no Go, so its checkout comes with what `make build` left.
	s.CopyIn(source.dir, "/home/deploy/switchgate")
	s.Shell(`cd /home/deploy/switchgate && touch bin/* && chown -R deploy: .`)
	asOperator(s, `sudo ~/switchgate/deploy/install-web-gate.sh && sudo ~/switchgate/deploy/install-systemd.sh`)
	requireGated(t, s, "after the two scripts")

	s.CopyIn(source.dir+"/../staged/usr/local", "/usr/local")
	requireManual(t, s, "/usr/local")
	requireSame(t, "the version", "switchgate version "+source.commit(), asOperator(s, `switchgate --version`))
}

func TestMakeDemo(t *testing.T) {
	t.Parallel()
	source := newClone(t)
	if source.builder.Uid != "0" && source.shell(`sudo --non-interactive true && echo allowed || true`) == "" {
		t.Skip("make demo would ask for a password")
	}
	before, after, _ := strings.Cut(source.shell(`make demo`), "Who gets in now?")
	requireMention(t, []string{before}, "stranger -> web as "+strangerAddress)
	requireMention(t, []string{after}, "proxy -> web as "+proxyAddress)
	requireSame(t, "the stranger gets in afterwards", false, strings.Contains(after, "stranger"))
}
