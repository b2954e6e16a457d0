package bindmount

import (
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/compose-spec/compose-go/v2/types"
	"golang.org/x/sys/unix"

	"switchgate/internal/output/printable"
	"switchgate/internal/system/safefile"
	"switchgate/internal/system/syspath"
	"switchgate/internal/testhost/isolate"
)

var service = safefile.Owner{UID: 1500, GID: 1501}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func uidOf(t *testing.T, path string) int {
	t.Helper()
	var stat syscall.Stat_t
	must(t, syscall.Lstat(path, &stat))
	return int(stat.Uid)
}

func TestOnlyWritableBindsOfNumericUsersAreManaged(t *testing.T) {
	project := &types.Project{Services: types.Services{}}
	for name, c := range map[string]struct {
		user, source, kind string
		readOnly           bool
	}{
		"a": {"1500:1501", "/srv/a/", "bind", false}, "b": {"0", "/srv/b", "bind", false}, "c": {"www-data", "/srv/c", "bind", false},
		"d": {"7", "/srv/d", "bind", true}, "e": {"7", "named", "volume", false}, "f": {"7", "/srv/a", "bind", false},
	} {
		config := types.ServiceConfig{Name: name}
		config.User, config.Volumes = c.user, []types.ServiceVolumeConfig{{Type: c.kind, Source: c.source, ReadOnly: c.readOnly}}
		project.Services[name] = config
	}
	dirs, findings := Managed(project)
	if len(dirs) != 1 || dirs[0] != (Dir{"a", "/srv/a", service}) || len(findings) != 1 || findings[0].Rule != "bind-shared" {
		t.Fatalf("%+v %+v", dirs, findings)
	}
}

func TestSystemDirectoriesAndHomesAreRefused(t *testing.T) {
	for path, refused := range map[string]bool{
		"/": true, "/etc": true, "/etc/app": true, "/usr/local/x": true, "/var/lib": true, "/var/lib/docker/x": true, "/root": true, "/home/someone": true,
		"/home/someone/.ssh": true, "/root/.ssh": true, "/etcetera": false, "/var/lib/no-such-app": false, "/home/someone/stack/data": false,
	} {
		if syspath.Reserved(path) != refused {
			t.Errorf("%s: want refused to be %v", path, refused)
		}
	}
}

func TestUndoLeavesData(t *testing.T) {
	isolate.RequireRoot(t)
	base := t.TempDir()
	for _, holdsData := range []bool{false, true} {
		dir := Dir{Path: filepath.Join(base, "new", "data"), Owner: service}
		need, _ := dir.Inspect()
		must(t, dir.Apply())
		if info, _ := os.Stat(dir.Path); info.Mode().Perm() != 0o700 || uidOf(t, dir.Path) != service.UID || uidOf(t, filepath.Dir(dir.Path)) != 0 {
			t.Fatalf("created with mode %v", info.Mode())
		}
		if holdsData {
			must(t, os.WriteFile(filepath.Join(dir.Path, "file"), nil, 0o600))
		}
		must(t, need.Undo())
		if _, err := os.Stat(filepath.Join(base, "new")); (err == nil) != holdsData {
			t.Fatalf("with data: %v; after the undo: %v", holdsData, err)
		}
	}
}

func TestSwappedSymlinkRedirectsNoChown(t *testing.T) {
	isolate.RequireRoot(t)
	base := t.TempDir()
	victim, real, link := filepath.Join(base, "victim"), filepath.Join(base, "real"), filepath.Join(base, "link")
	must(t, os.MkdirAll(filepath.Join(victim, "data"), 0o700))
	must(t, os.MkdirAll(filepath.Join(real, "data"), 0o700))
	must(t, os.Symlink(victim, link))
	own, err := os.Open(filepath.Join(real, "data"))
	must(t, err)
	defer own.Close()

	var stop atomic.Bool
	var swapper sync.WaitGroup
	swapper.Go(func() {
		for !stop.Load() {
			_ = unix.Renameat2(unix.AT_FDCWD, real, unix.AT_FDCWD, link, unix.RENAME_EXCHANGE)
		}
	})
	for applied, refused := 0, 0; applied < 20 || refused < 20; {
		if (Dir{Path: filepath.Join(real, "data"), Owner: service}).Apply() == nil {
			applied++
		} else {
			refused++
		}
		must(t, own.Chown(0, 0))
	}
	stop.Store(true)
	swapper.Wait()
	if uidOf(t, filepath.Join(victim, "data")) != 0 {
		t.Fatal("the chown followed the symlink")
	}
}

func TestSourceNoticesAUsersNewSymlink(t *testing.T) {
	isolate.RequireRoot(t)
	path := filepath.Join(t.TempDir(), "www")
	source := Source{Path: path, Resolved: resolveUserLinks(path)}
	must(t, os.Symlink("/etc", path))
	must(t, source.Verify()) // root may point it anywhere
	must(t, os.Lchown(path, service.UID, service.GID))
	if source.Verify() == nil {
		t.Fatal("a user's symlink passes")
	}
}

func TestQuotedPathsSurviveAShell(t *testing.T) {
	for _, path := range []string{"/srv/plain", "/srv/a b", "/srv/it's $(true) `true`", "/srv/\"q\"\\", "/srv/line\nbreak\x1b[0m'", "/srv/é"} {
		echoed, err := exec.Command("bash", "-c", "printf %s "+printable.Path(path)).Output()
		if err != nil || string(echoed) != path {
			t.Errorf("%q comes back as %q (%v)", path, echoed, err)
		}
	}
}
