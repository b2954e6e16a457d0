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
		"a rule with a second line":   func(s *State) { s.UFW = []Lease{{In: "x\n-F", Protocol: policy.TCP, From: any4, To: any4}} },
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
	if _, err := store.Load(); !isDamage(err) || !slices.Equal(stacksOf(t, store), []string{"shop"}) {
		t.Fatalf("got %v, and stacks %v", err, stacksOf(t, store))
	}
	must(t, store.Delete(false))
	if stacks := stacksOf(t, store); len(stacks) != 0 {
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
	_, hasParent := ledger.Find(ledger.CurrentGeneration().Parent)
	_, hasSecond := ledger.Find(2)
	if len(ledger.Generations) != Kept || ledger.Current != Kept+1 || !hasParent || hasSecond {
		t.Fatalf("%+v", ledger)
	}
}

func TestProvisionalChangeExpires(t *testing.T) {
	store, state := newStore(t), sound()
	state.Provisional = &Provisional{Timer: "switchgate-revert.timer"}
	settled := func() int {
		must(t, store.Save(state))
		return store.Snapshot().Settled().Current
	}
	state.Provisional.SetDeadline(time.Hour)
	inTime := settled()
	state.Provisional.Boot = "an earlier boot"
	rebooted := settled()
	state.Provisional.SetDeadline(0)
	late := settled()
	must(t, store.Confirm(*state.Provisional))
	must(t, os.RemoveAll(store.runDir()))
	if got := []int{inTime, rebooted, late, settled()}; !slices.Equal(got, []int{1, 0, 0, 1}) {
		t.Fatalf("in time, after a boot, too late, and confirmed before a boot: %v", got)
	}
}

func TestClosingHoldsOverEveryOtherRecord(t *testing.T) {
	store, state, both := newStore(t), sound(), admitting("10.0.0.1/32", "10.0.0.2/32")
	state.Generations[0].Policy = DigestOf(Encode(both))
	must(t, errors.Join(store.Put(Encode(both)), store.Save(state)))
	requireAdmitted := func(when string, want ...string) {
		t.Helper()
		var got []string
		for _, grant := range store.Snapshot().Gate().Grants() {
			got = append(got, grant.Who)
		}
		if !slices.Equal(got, want) {
			t.Fatalf("%s the gate admits %v, want %v", when, got, want)
		}
	}
	requireAdmitted("at first", "10.0.0.1", "10.0.0.2")

	closing := NewClosing("root")
	closing.Revocation = policy.Revoked(both, admitting("10.0.0.2/32"))
	must(t, errors.Join(store.BeginClosing(closing), store.KeepClosing(closing)))
	must(t, store.SetTrial(&Trial{Policy: admitting("10.0.0.1/32", "10.0.0.3/32")}))
	requireAdmitted("during another run", "10.0.0.3")

	must(t, os.RemoveAll(store.runDir()))
	requireAdmitted("after a boot", "10.0.0.2")

	must(t, os.WriteFile(filepath.Join(store.Dir(), closing.Name), []byte("damaged"), 0o600))
	requireAdmitted("with the closing damaged")

	must(t, store.ForgetClosing(closing.Name))
	requireAdmitted("once it is forgotten", "10.0.0.1", "10.0.0.2")
}

func TestDeletedStateLeavesTheStackClosedUntilTheNextBoot(t *testing.T) {
	store, state := newStore(t), sound()
	stored := policy.Policy{Stack: "shop", Ports: []policy.Port{{Protocol: policy.TCP, Host: policy.Single(80)}}}
	state.Generations[0].Policy = DigestOf(Encode(stored))
	must(t, errors.Join(store.Put(Encode(stored)), store.Save(state)))
	store.Snapshot().RememberLoaded()
	must(t, os.RemoveAll(store.Dir()))
	left, err := store.Root.Snapshots()
	must(t, err)
	if len(left) != 1 || !isDamage(left[0].Damage) || len(left[0].Gate().Ports) != 1 {
		t.Fatalf("got %+v", left)
	}
}

func stacksOf(t *testing.T, store Store) []string {
	t.Helper()
	stacks, err := store.Root.Stacks()
	must(t, err)
	return stacks
}

func TestUnreadableRecordsAreNeverTakenForNone(t *testing.T) {
	store, state, stored := newStore(t), sound(), admitting("10.0.0.1/32")
	state.Generations[0].Policy = DigestOf(Encode(stored))
	must(t, errors.Join(store.Put(Encode(stored)), store.Save(state), store.SaveFallback(stored.Gate())))
	// A file in a directory's place stops root too.
	spoil := func(dir string) { must(t, errors.Join(os.RemoveAll(dir), write(dir, nil))) }
	requireClosed := func(when string) {
		t.Helper()
		stacks, err := store.Root.Snapshots()
		must(t, err)
		if gates := Gates(stacks); len(gates) != 1 || len(gates[0].Ports) != 1 || len(gates[0].Grants()) != 0 {
			t.Fatalf("%s, the gates are %+v", when, gates)
		}
	}
	spoil(store.runDir())
	requireClosed("when its closings cannot be listed")
	must(t, os.Remove(store.runDir()))

	spoil(store.Root.stacksDir())
	requireClosed("when only the fallbacks can be listed")

	spoil(store.Root.fallbackDir())
	if stacks, err := store.Root.Snapshots(); err == nil {
		t.Fatalf("got %+v, and no error", stacks)
	}
}

func TestClosingKeepsAnUnconfirmedFirstInstall(t *testing.T) {
	store, state, both := newStore(t), sound(), admitting("10.0.0.1/32", "10.0.0.2/32")
	state.Generations[0].Policy = DigestOf(Encode(both))
	state.Provisional = &Provisional{Timer: "switchgate-revert.timer", Boot: "an earlier one"}
	must(t, errors.Join(store.Put(Encode(both)), store.Save(state)))
	if gate := store.Snapshot().Gate(); !gate.Empty() {
		t.Fatalf("with no closing, the gate is %+v", gate)
	}
	closing := NewClosing("root")
	closing.Revocation = policy.Revoked(both, admitting("10.0.0.2/32"))
	must(t, store.KeepClosing(closing))
	if grants := store.Snapshot().Gate().Grants(); len(grants) != 1 || grants[0].Who != "10.0.0.2" {
		t.Fatalf("with a closing, the gate admits %+v", grants)
	}
}

func admitting(prefixes ...string) policy.Policy {
	port := policy.Port{Service: "web", Protocol: policy.TCP, Host: policy.Single(80)}
	for _, prefix := range prefixes {
		port.Allow = append(port.Allow, policy.Source{Prefix: netip.MustParsePrefix(prefix)})
	}
	return policy.Policy{Stack: "shop", Ports: []policy.Port{port}}
}
