package e2e

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"switchgate/templates"
)

func TestAdmittedPeerReachesWhateverContainerIsMade(t *testing.T) {
	d := openDoor(t, proxyAddress)
	for _, script := range []string{
		"docker compose up --detach --force-recreate",
		"docker compose stop; docker compose run --detach --service-ports --name once web",
		"docker rm --force once; docker compose down; docker compose up --detach",
	} {
		d.Shell("cd " + d.dir + "; " + script)
		d.require("after "+script, proxyAddress)
	}
}

func TestAdmittedPeerOutlastsAUFWReset(t *testing.T) {
	d := openDoor(t, proxyAddress)
	d.Shell("ufw --force reset")
	requireSame(t, "UFW's own file passes for damaged", false, d.try("status").Has("ufw-file"))
	d.Shell("ufw --force enable")
	d.require("after the reset", proxyAddress)
	d.awaitCleanStatus()
	requireMention(t, []string{d.Run("ufw", "status")}, proxyAddress)
}

func TestFlushLeavesTheGateWhileNoGuardRuns(t *testing.T) {
	d := openDoor(t, proxyAddress)
	// With Docker's own rules flushed too, docker-proxy serves the port.
	d.Shell(`ufw disable; systemctl stop "$1"`, templates.GateUnit)
	requireOut := d.neverAgain(strangerAddress)
	d.Run("nft", "flush", "ruleset")
	d.require("after a flush with the guard stopped", proxyAddress)

	d.Run("systemctl", "start", templates.GateUnit)
	for range 3 {
		d.Shell(`kill -KILL "$1"; nft flush ruleset`, guardPID(d.Server))
		d.Eventually("the guard is back", func() bool { return listGateTable(d.Server) != "" && guardPID(d.Server) != "0" })
	}
	d.require("after flushes with the guard dead", proxyAddress)
	requireOut("through the flushes")

	removeNftGate(d.Server)
	d.require("once the gate is taken away", proxyAddress, strangerAddress)
}

func TestParallelUFWCommandsLoseNoRuleAndReviveNone(t *testing.T) {
	d := openDoor(t, proxyAddress)
	peers := []string{proxyAddress, strangerAddress}
	for round := 1; round <= 12; round++ {
		admitted, revoked := peers[round%2], peers[(round+1)%2]
		d.admit(admitted)
		// The delays spread our write over the time between ufw's reading and its writing.
		d.Shell(`cd "$1"; ufw allow "$2"/tcp & sleep "$3"; install-web-gate; wait`, d.dir, strconv.Itoa(2000+round), fmt.Sprintf("0.%03d", round*15))
		d.require(fmt.Sprintf("in round %d", round), admitted)
		d.Eventually("UFW has our new rule, their new rule, and not our old one", func() bool {
			rules := d.ReadFile("/etc/ufw/user.rules")
			return strings.Contains(rules, admitted) && strings.Contains(rules, strconv.Itoa(2000+round)) && !strings.Contains(rules, revoked)
		})
	}
	d.awaitCleanStatus()
	d.must("uninstall")
	if rules := d.Run("ufw", "status"); strings.Contains(rules, "switchgate") {
		t.Fatalf("uninstall has left:\n%s", rules)
	}
}

func TestPageGetPastTheGate(t *testing.T) {
	d := openDoor(t, proxyAddress)
	d.Shell(`rm /usr/local/bin/switchgate /usr/local/libexec/switchgate/switchgate`)
	follow(t, d.Server, "docs/how-to/get-past-the-gate.md", d.dir)
	d.require("with the gate out of the way", proxyAddress, strangerAddress)
	d.Reboot()
	d.require("after a boot", proxyAddress, strangerAddress)
}

func TestAdmittedPeerSeesNoOutageBeforeANewSubnetIsDeployed(t *testing.T) {
	d := openDoor(t, proxyAddress)
	d.WriteFile(d.dir+"/compose.override.yaml", "networks: {default: {ipam: {config: [{subnet: 10.77.0.0/24}]}}}", 0o644)
	d.must("install-web-gate")
	d.require("between the two installers", proxyAddress)
	d.must("install-systemd")
	d.require("on the new subnet", proxyAddress)
	withoutNftGate(d.Server, func() { d.require("behind UFW alone", proxyAddress) })
}

func TestCommandMeansTheStackOfItsFolder(t *testing.T) {
	d := openDoor(t, proxyAddress)
	other := newDoor(t, d.Server, "other", 9001, proxyAddress)
	other.install()
	other.must("uninstall")
	mustRefuseIn(t, other.inDir, "not-installed", "uninstall")
	d.require("after two uninstalls in another folder", proxyAddress)
}
