package e2e

import (
	"slices"
	"strings"
	"testing"

	"switchgate/e2e/harness"
	"switchgate/internal/testhost"
)

// The exit statuses of ansible-playbook.
const playOK, playFailed = 0, 2

func TestAnsibleRollsOutAFleet(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "one", "two")
	one, two := f.hosts[0], f.hosts[1]
	const overlay = harness.StackDir + "/switchgate.yaml"
	f.controller.WriteFile(overlay, "services: {web: {x-switchgate: {allow: [{port: 8081, from: [100.64.0.66]}]}}}\n", 0o644)

	// Check mode on a host with neither binary nor stack foretells the real run, and leaves nothing.
	before := one.Snapshot()
	planned := f.play(playOK, "--check", "--limit=one")
	requireSame(t, "the host after check mode", before, one.Snapshot())
	requireSame(t, "files after check mode", "/opt/model", one.Shell(`find /opt /usr/local/bin -mindepth 1 -maxdepth 1 ! -name containerd`))
	requireMention(t, []string{planned.Stdout}, "100.64.0.66 gains web:8081")

	changes := f.play(playOK).changes()
	ofOne := changes[:len(changes)/2]
	requireSame(t, "changes, one host after the other", strings.ReplaceAll(strings.Join(ofOne, "\n"), "one: ", "two: "), strings.Join(changes[len(ofOne):], "\n"))
	requireSame(t, "foretold changes", slices.DeleteFunc(ofOne, func(c string) bool { return c == "one: Confirm the change" }), planned.changes())
	for _, host := range f.hosts {
		host.WaitServing()
		requireSame(t, "who connects to "+host.name, append(harness.GatedAccess(), "stranger -> web as 100.64.0.66"), host.WhoConnects())
		mustRefuse(t, host.Server, "nothing-to-confirm", "confirm")
		requireSame(t, "the token is in the journal", false, strings.Contains(host.Run("journalctl", "--output=export"), f.controller.Token))
	}

	requireSame(t, "changes of a second run", nil, f.play(playOK, "--limit=one").changes())
	requireSame(t, "changes that check mode now foretells", nil, f.play(playOK, "--check", "--limit=two").changes())

	// Check mode plans from the controller's files, not from the host's old ones.
	f.controller.Run("rm", overlay)
	before = two.Snapshot()
	requireMention(t, []string{f.play(playOK, "--check", "--limit=two").Stdout}, "100.64.0.66 loses web:8081")

	// The same change for real, when the first host takes no new connection.
	f.controller.Shell(`for socket in /root/.ansible/cp/*; do ssh -S "$socket" -O exit host || true; done`)
	one.sshAllowance.Store(1)
	lockedOut := f.play(playFailed, "--extra-vars=switchgate_confirm_within=1s")
	requireSame(t, "changes up to the lock-out", []string{"one: Remove those that the stack no longer has", "one: Run install-web-gate"}, lockedOut.changes())
	requireMention(t, []string{lockedOut.Stdout}, "No new SSH connection could be made")
	one.Eventually("the unconfirmed change reverts", func() bool { return harness.Visit(one.From(testhost.Stranger), harness.Web).Connected })
	requireSame(t, "the second host", before, two.Snapshot())
}

func TestAnsibleCheckModeFailsWhereARealRunWould(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "one")
	f.controller.Run("sed", "-i", "s/"+f.controller.Token+"/too-short/", "/root/stack.env")
	failed := f.play(playFailed, "--check")
	requireMention(t, []string{failed.Stdout}, "SWITCHYARD_REVERSE_PROXY_TOKEN")
	requireSame(t, "the value is shown", false, strings.Contains(failed.String(), "too-short"))
	requireSame(t, "leftovers", "", f.hosts[0].Run("find", "/opt", "-name", ".switchgate-*"))
}
