package state

import (
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"switchgate/internal/gate/policy"
	"switchgate/internal/output/finding"
	"switchgate/internal/release/bindmount"
	"switchgate/ufw"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newStore(t *testing.T) Store { return Store{Root: Root(t.TempDir()), Stack: "shop"} }

func sound() State {
	digest := DigestOf([]byte("x"))
	return State{Ledger: Ledger{}.Append(Generation{Policy: digest, Inputs: digest})}
}

func isDamage(err error) bool {
	_, damaged := errors.AsType[*Damaged](err)
	return damaged && finding.Of(err)[0].Rule == "state-damaged"
}

func TestEveryChangedByteIsNoticed(t *testing.T) {
	store := newStore(t)
	must(t, store.Save(sound()))
	whole := store.Raw()
	for i := range len(whole) - 1 {
		changed := slices.Clone(whole)
		changed[i] ^= 1
		must(t, os.WriteFile(store.statePath(), changed, 0o600))
		if _, err := store.Load(); err == nil {
			t.Fatalf("a flipped bit at %d went unnoticed: %s", i, changed)
		}
	}
}

func TestForgedRecordsAreRefused(t *testing.T) {
	any4 := netip.MustParsePrefix("0.0.0.0/0")
	for name, forge := range map[string]func(*State){
		"an object outside the store": func(s *State) { s.Generations[0].Release = "../../../etc/passwd" },
		"found containers outside it": func(s *State) { s.Found = "/etc/shadow" },
		"no such current generation":  func(s *State) { s.Current = 7 },
		"a parent loop":               func(s *State) { s.Generations[0].Parent = 1 },
		"a system directory to undo":  func(s *State) { s.Pending = &Pending{Dirs: []bindmount.Need{{Path: "/etc/ssh"}}} },
		"a path that climbs":          func(s *State) { s.Pending = &Pending{Dirs: []bindmount.Need{{Path: "/srv/x/../../etc"}}} },
		"someone else's timer":        func(s *State) { s.Provisional = &Provisional{Timer: "ssh.service"} },
		"a rule with a second line":   func(s *State) { s.UFW = []ufw.Rule{{In: "x\n-F", Protocol: policy.TCP, From: any4, To: any4}} },
	} {
		store, state := newStore(t), sound()
		must(t, store.Save(state))
		_, err := store.Load()
		must(t, err)
		forge(&state)
		must(t, store.Save(state))
		if _, err := store.Load(); !isDamage(err) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestLostStateIsNotTakenForNoInstall(t *testing.T) {
	store := newStore(t)
	if state, err := store.Load(); err != nil || state.Current != 0 {
		t.Fatalf("a new stack: %+v, %v", state, err)
	}
	must(t, store.SaveFallback(policy.Gate{Stack: store.Stack}))
	if _, err := store.Load(); !isDamage(err) || !slices.Equal(store.Root.Stacks(), []string{"shop"}) {
		t.Fatalf("got %v, and stacks %v", err, store.Root.Stacks())
	}
	must(t, store.Delete())
	if stacks := store.Root.Stacks(); len(stacks) != 0 {
		t.Fatalf("stacks after Delete: %v", stacks)
	}
}

func TestObjectsAreVerifiedMendedAndPruned(t *testing.T) {
	store, kept, dropped := newStore(t), Encode("kept"), Encode("dropped")
	must(t, errors.Join(store.Put(kept), store.Put(dropped)))
	must(t, os.WriteFile(store.Path(DigestOf(kept)), Encode("other"), 0o600))
	if _, err := store.Get[string](DigestOf(kept)); !isDamage(err) {
		t.Fatalf("got %v", err)
	}
	must(t, store.Put(kept))
	store.Prune([]Digest{DigestOf(kept)})
	if text, _ := store.Get[string](DigestOf(kept)); text != "kept" || store.Has(dropped) {
		t.Fatalf("got %q, and the other is there: %v", text, store.Has(dropped))
	}
	for _, path := range []string{store.Dir(), store.Path(DigestOf(kept)), filepath.Dir(store.Dir())} {
		if info, _ := os.Stat(path); info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
	}
}

func TestTrimmingSparesTheParent(t *testing.T) {
	var ledger Ledger
	for range Kept {
		ledger = ledger.Append(Generation{})
	}
	ledger.Current = 1
	ledger = ledger.Append(Generation{})
	_, hasParent := ledger.Find(ledger.Active().Parent)
	_, hasSecond := ledger.Find(2)
	if len(ledger.Generations) != Kept || ledger.Current != Kept+1 || !hasParent || hasSecond {
		t.Fatalf("%+v", ledger)
	}
}

func TestProvisionalChangeExpires(t *testing.T) {
	state := State{Current: 2, Provisional: &Provisional{Before: Ledger{Current: 1}}}
	settled := func() int { return state.Settled().Current }
	state.Provisional.SetDeadline(time.Hour)
	inTime := settled()
	state.Provisional.Boot = "an earlier boot"
	rebooted := settled()
	state.Provisional.SetDeadline(0)
	if got := []int{inTime, rebooted, settled()}; !slices.Equal(got, []int{2, 1, 1}) {
		t.Fatalf("in time, after a boot, and too late: %v", got)
	}
}
