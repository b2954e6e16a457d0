package installer

import (
	"bytes"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"switchgate/internal/gate/policy"
	"switchgate/internal/release"
	"switchgate/internal/state"
	"switchgate/internal/system/docker"
)

// whole fails unless an object encodes to the bytes that it was read from, so that no field was dropped.
func whole[T any](t *testing.T, store state.Store, digest state.Digest) T {
	t.Helper()
	record, err := store.Get[T](digest)
	if err != nil {
		t.Fatal(err)
	}
	if stored, _ := store.Read(digest); !bytes.Equal(stored, state.Encode(record)) {
		t.Errorf("a %T does not come back whole:\n%s", record, cmp.Diff(string(stored), string(state.Encode(record))))
	}
	return record
}

func TestVersion1StateOpensWhole(t *testing.T) {
	root := state.Root(filepath.Join("..", "testdata", "state", "v1"))
	if stacks, err := root.Stacks(); err != nil || !slices.Equal(stacks, []string{"switchyard"}) {
		t.Fatalf("stacks: %v, %v", stacks, err)
	}
	store := state.Store{Root: root, Stack: "switchyard"}
	stored, err := store.Load()
	if err != nil {
		t.Fatal(err)
	}
	copied := state.Store{Root: state.Root(t.TempDir()), Stack: store.Stack}
	if err := copied.Save(stored); err != nil || !bytes.Equal(copied.Raw(), store.Raw()) {
		t.Errorf("the state does not come back whole: %v", err)
	}
	if stored.Current != 3 || store.Snapshot().Settled().Current != 2 || len(stored.UFW) != 4 {
		t.Errorf("want generation 3, unconfirmed since another boot, and four UFW rules: %+v", stored)
	}

	for _, generation := range stored.Generations {
		whole[policy.Policy](t, store, generation.Policy)
		whole[state.Inputs](t, store, generation.Inputs)
	}
	if found := whole[docker.Snapshot](t, store, stored.Found).Project(); len(found.Containers) != 1 || found.Containers[0].Service() != "other" {
		t.Errorf("the containers that were found: %+v", found)
	}
	running := whole[*release.Release](t, store, stored.CurrentGeneration().Release)
	if _, err := os.Stat(store.Path(running.Model)); err != nil {
		t.Error(err)
	}

	gate := store.Snapshot().Gate()
	want := []policy.Grant{
		{Who: "192.168.77.0/24 on eth0", What: "other:5300-5301/udp"}, {Who: "fd77::/64 on eth0", What: "other:5300-5301/udp"},
		{Who: "100.64.0.21", What: "web:8081"}, {Who: "api (172.31.250.4)", What: "host:11435"},
	}
	if diff := cmp.Diff(want, gate.Grants()); diff != "" {
		t.Error(diff)
	}
	if configs, err := running.Configs(store, gate); err != nil || len(configs) != 1 {
		t.Errorf("the front's configuration: %v, %v", configs, err)
	}
	closed := store.StoredFallback()
	if closed == nil || len(closed.Grants()) != 0 || len(closed.Ports) != 4 || closed.Bridges[0].Subnet != netip.MustParsePrefix("172.31.250.0/24") {
		t.Errorf("the fallback: %+v", closed)
	}
}
