package inputfile

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestExposures(t *testing.T) {
	for script, want := range map[string]string{
		"true":                            "",
		"chmod o+w a/b/file":              "a/b/file",
		"chmod g+w a/b":                   "a/b",
		"chmod 1777 a":                    "",
		"chmod 777 a; chmod 666 a/b/file": "a a/b/file",
		"mv a/b real; ln -s ../real a/b":  "",
		"mkdir -m 777 open; mv a/b real; ln -s $PWD/real open/hop; ln -s ../open/hop a/b": "open",
		"rm a/b/file; ln -s file a/b/file":                                                "",
	} {
		dir, err := filepath.EvalSymlinks(t.TempDir())
		if err != nil {
			t.Fatal(err)
		}
		setup := exec.Command("sh", "-ec", "umask 022; chmod 700 .; mkdir -p a/b; touch a/b/file; "+script)
		setup.Dir = dir
		if output, err := setup.CombinedOutput(); err != nil {
			t.Fatal(string(output), err)
		}
		var got []string
		for _, exposure := range (User{UID: os.Getuid()}).Exposures(dir + "/a/b/file") {
			got = append(got, strings.TrimPrefix(exposure.Path, dir+"/"))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %q, want %q", script, got, want)
		}
	}
}

func TestOnlyRootActsForTheSudoUser(t *testing.T) {
	t.Setenv("SUDO_UID", "4242")
	want := os.Geteuid()
	if want == 0 {
		want = 4242
	}
	if got := Invoker().UID; got != want {
		t.Errorf("got %d, want %d", got, want)
	}
}
