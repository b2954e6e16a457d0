package isolate

import (
	"net"
	"os"
	"strconv"
	"testing"
)

func TestMain(m *testing.M) { Main(m) }

func TestNamespacesDifferFromTheParents(t *testing.T) {
	Require(t)
	own, err := namespacesOf("self")
	if err != nil {
		t.Fatal(err)
	}
	parent, err := namespacesOf(strconv.Itoa(os.Getppid()))
	if err != nil {
		t.Fatal(err)
	}
	if own.network == parent.network || own.mount == parent.mount {
		t.Errorf("the test is in %v and its parent in %v", own, parent)
	}
}

func TestOnlyLoopbackIsUpAndRunIsEmpty(t *testing.T) {
	Require(t)
	links, err := net.Interfaces()
	if err != nil {
		t.Fatal(err)
	}
	for _, link := range links {
		if up := link.Flags&net.FlagUp != 0; up != (link.Name == "lo") {
			t.Errorf("%s: up is %v", link.Name, up)
		}
	}
	if entries, err := os.ReadDir("/run"); err != nil || len(entries) > 0 {
		t.Errorf("/run holds %v (error %v)", entries, err)
	}
}

func TestVerifyRefusesWhatIsNotIsolated(t *testing.T) {
	own, err := namespacesOf("self")
	if err != nil {
		t.Fatal(err)
	}
	for name, outer := range map[string]string{
		"Main was not called": "",
		"same network":        own.network + " mnt:[1]",
		"same mounts":         "net:[1] " + own.mount,
	} {
		t.Setenv(outerVariable, outer)
		if verify() == nil {
			t.Errorf("%s: accepted", name)
		}
	}
}
