package e2e

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"
)

// model is what the design says of generations, with nothing of how they are kept.
type model struct {
	generations []modelled // generation n is at index n-1
	current     int
}

type modelled struct {
	condition
	parent int
	openAs *condition // the files that install-web-gate saw, until install-systemd completes it
}

func (m *model) now() modelled {
	if m.current == 0 {
		return modelled{}
	}
	return m.generations[m.current-1]
}

func (m *model) add(g modelled) {
	g.parent = m.current
	m.generations = append(m.generations, g)
	m.current = len(m.generations)
}

// apply returns whether the command succeeds.
func (m *model) apply(command string, files condition, to int) bool {
	switch now := m.now(); command {
	case "install-web-gate":
		if files.Peer != now.Peer {
			m.add(modelled{condition: condition{files.Peer, now.Command}, openAs: &files})
		}
	case "install-systemd":
		switch {
		case files.Peer != now.Peer:
			return false
		case now.openAs != nil && (now.Command == "" || *now.openAs == files):
			m.generations[m.current-1] = modelled{condition: files, parent: now.parent}
		case files.Command != now.Command:
			m.add(modelled{condition: files})
		}
	case "rollback":
		to = cmp.Or(to, now.parent)
		if to == 0 || to > len(m.generations) {
			return false
		}
		m.current = to
	case "uninstall":
		*m = model{}
	}
	return true
}

func TestHostFollowsTheModel(t *testing.T) {
	t.Parallel()
	seed, _ := strconv.ParseUint(cmp.Or(os.Getenv("SWITCHGATE_SEED"), "1"), 10, 64)
	random, s := rand.New(rand.NewPCG(seed, 1)), newSubject(t)
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	var m model
	var trail []string
	files := running
	for range 40 {
		args := []string{pick("install-web-gate", "install-web-gate", "install-web-gate", "install-systemd", "install-systemd", "install-systemd", "rollback", "rollback", "rollback --to", "uninstall")}
		to := 0
		switch {
		case len(m.generations) == 10: // past that, the oldest are dropped
			args = []string{"uninstall"}
		case args[0] == "install-web-gate":
			files.Peer = pick(proxyAddress, strangerAddress)
		case args[0] == "install-systemd":
			files.Command = pick(firstCommand, secondCommand)
		case args[0] == "rollback --to":
			to = 1 + random.IntN(len(m.generations)+1)
			args = []string{"rollback", "--to", strconv.Itoa(to)}
		}
		s.configure(files)
		trail = append(trail, fmt.Sprint(args, files))
		when := fmt.Sprintf("seed %d, after %q", seed, trail)
		if outcome := s.Switchgate(args...); outcome.OK != m.apply(args[0], files, to) {
			t.Fatalf("%s: the model disagrees with %s", when, outcome.Result)
		}
		requireSame(t, when, m.now().condition, s.observe(when))
		h := readHistory(s.Server)
		requireSame(t, when+": current and count", []int{m.current, len(m.generations)}, []int{h.Current, len(h.Generations)})
	}
}
