package e2e

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"switchgate/internal/testhost"
)

// neighbourhood is a server on which switchgate and the operator's other tools take turns.
type neighbourhood struct {
	app
	// pulled is the version that the name leads to.
	pulled int
}

func (n *neighbourhood) hasContainer() bool {
	return n.Run("docker", "ps", "--quiet", "--filter=name=^app-web-1$") != ""
}

func (n *neighbourhood) pull() {
	n.pulled++
	n.publish("app:latest", n.pulled, `[ -z "$JOB" ] || exit 0`)
}

// event is one turn. With ours, every start during it is switchgate's doing.
type event struct {
	name string
	ours bool
	// serves means that the stack must be up afterwards.
	serves bool
	happen func(*neighbourhood)
}

func plainly(script string) func(*neighbourhood) { return func(n *neighbourhood) { n.sh(script) } }

var events = []event{
	{"pull", false, false, (*neighbourhood).pull},
	{"compose up", false, true, plainly("docker compose up --detach")},
	{"pull and compose up", false, true, func(n *neighbourhood) { n.pull(); n.sh("docker compose up --detach") }},
	{"compose down", false, false, plainly("docker compose down")},
	{"pull and compose run", false, false, func(n *neighbourhood) { n.pull(); n.sh("docker compose run --rm -T --env JOB=1 web") }},
	{"prune", false, false, plainly("docker container prune --force; docker network prune --force")},
	{"prune all", false, false, func(n *neighbourhood) {
		// With no container, this would delete the only copy of the image.
		if n.hasContainer() {
			n.sh("docker save app:latest >/root/registry.tar; docker system prune --all --force; docker load </root/registry.tar")
		}
	}},
	{"auto-update", false, false, func(n *neighbourhood) {
		n.pull()
		if n.hasContainer() && n.imageName() == "app:latest" {
			n.autoUpdate()
			n.requireServed(strconv.Itoa(n.pulled), "after an auto-update")
		}
	}},
	{"Docker restart", true, true, plainly("systemctl reset-failed; systemctl restart docker; systemctl start " + appUnit)},
	{"power cut", true, true, func(n *neighbourhood) { n.awaitNoted(); n.Reboot() }},
	{"repair", true, true, func(n *neighbourhood) { n.must("repair") }},
	{"up", true, true, func(n *neighbourhood) { n.must("up") }},
	{"a setting and its rollback", true, true, func(n *neighbourhood) {
		n.must("up")
		n.pull()
		n.sh("docker compose up --detach")
		n.override(fmt.Sprintf(`services: {web: {environment: {ROUND: "%d"}}}`, n.pulled))
		n.sh("switchgate up; switchgate rollback; rm compose.override.yaml")
	}},
	{"an update that is not confirmed", true, true, func(n *neighbourhood) {
		n.pull()
		n.must("up", "--confirm-within=1h")
		n.Reboot()
	}},
	{"an update that times out", true, true, func(n *neighbourhood) {
		n.pull()
		n.override(`services: {web: {healthcheck: {test: [CMD, "false"], interval: 1h}}}`)
		mustRefuseIn(n.t, n.inDir, "release-failed", "up", "--timeout=1s")
		n.sh("rm compose.override.yaml; switchgate up")
	}},
	{"failing up", true, false, func(n *neighbourhood) {
		n.override(`services: {broken: {image: "app:latest", command: "false"}}`)
		mustRefuseIn(n.t, n.inDir, "unhealthy", "up")
		n.sh("rm compose.override.yaml; switchgate up")
	}},
}

func TestDataOnlyMovesForwardAmongOtherTools(t *testing.T) {
	seed, _ := strconv.ParseUint(cmp.Or(os.Getenv("SWITCHGATE_SEED"), "1"), 10, 64)
	random, n := rand.New(rand.NewPCG(seed, 2)), &neighbourhood{app: newApp(t)}
	n.pull()
	n.sh("docker compose up --detach")
	n.require("with no gate", proxyAddress, strangerAddress)
	n.must("up")
	stranger := n.Probe(n.From(testhost.Stranger), n.address(), 100)

	turns := slices.Concat(events, events)
	random.Shuffle(len(turns), func(i, j int) { turns[i], turns[j] = turns[j], turns[i] })
	var trail []string
	for _, turn := range turns {
		trail = append(trail, turn.name)
		when := fmt.Sprintf("seed %d, after %q", seed, trail)
		before, byHand := n.starts(), n.hasStaleContainerByHand()
		turn.happen(n)
		if !turn.serves {
			continue
		}
		n.Eventually(when+", the peer is served", func() bool { return n.served() != "" })
		starts := n.starts()
		newest := slices.Max(starts)
		n.requireServed(strconv.Itoa(newest), when)
		// Docker itself restarts a container that plain Compose made, before any unit can look at it.
		if since := starts[len(before):]; turn.ours && !byHand && (len(since) > 0 && since[0] < slices.Max(before) || !slices.IsSorted(since)) {
			t.Fatalf("%s, these versions ran on the data: %v", when, starts)
		}
		if tally := stranger.Tally(); tally.Connected > 0 {
			t.Fatalf("%s, a stranger got in: %+v", when, tally)
		}
	}
}

func (n *neighbourhood) starts() []int {
	var versions []int
	for field := range strings.FieldsSeq(n.ReadFile(n.journal)) {
		version, _ := strconv.Atoi(field)
		versions = append(versions, version)
	}
	return versions
}

// hasStaleContainerByHand reports whether plain Compose made the container, and `compose run` has since taken the data past it.
func (n *neighbourhood) hasStaleContainerByHand() bool {
	ours := n.Run("docker", "ps", "--quiet", "--filter=label=switchgate.service-hash") != ""
	return !ours && n.hasContainer() && n.served() != strconv.Itoa(slices.Max(n.starts()))
}
