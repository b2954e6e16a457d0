package inputfile

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"switchgate/internal/output/printable"
	"switchgate/internal/system/syspath"

	"golang.org/x/sys/unix"
)

const maxLinks = 40

// Exposure is a file or directory through which a third user can change an input.
type Exposure struct {
	Path    string
	Problem string // a whole clause
	Fix     string
}

// Exposures returns everything on the way to an absolute path, links followed, that someone other
// than root and u can change. A sticky directory protects its entries, and so is none.
func (u User) Exposures(path string) []Exposure {
	var found []Exposure
	at, ahead, links := "/", strings.Split(path, "/"), 0
	for len(ahead) > 0 && links <= maxLinks {
		next := filepath.Join(at, ahead[0])
		ahead = ahead[1:]
		info, err := os.Lstat(next)
		if err != nil {
			break // whoever reads the file reports this
		}
		if exposure, exposed := u.exposure(next, info, info.IsDir() && info.Mode()&fs.ModeSticky != 0); exposed {
			found = append(found, exposure)
		}
		if info.Mode()&fs.ModeSymlink == 0 {
			at = next
			continue
		}
		target, _ := os.Readlink(next)
		if filepath.IsAbs(target) {
			at = "/"
		}
		ahead, links = append(strings.Split(target, "/"), ahead...), links+1
	}
	return found
}

// OpenDirectory reports whether a third user can add files to dir.
func (u User) OpenDirectory(dir string) (Exposure, bool) {
	info, err := os.Stat(dir)
	if err != nil {
		return Exposure{}, false
	}
	return u.exposure(dir, info, false)
}

func (u User) exposure(path string, info fs.FileInfo, sticky bool) (Exposure, bool) {
	uid, gid := Owner(info)
	name, quoted := printable.Text(path), printable.Path(path)
	switch mode := info.Mode(); {
	case !u.Trusts(info):
		otherwise := fmt.Sprintf("run `sudo chown -h %d %s`", u.UID, quoted)
		if syspath.Reserved(path) {
			otherwise = "move the stack out of " + quoted
		}
		return Exposure{
			path, fmt.Sprintf("%s belongs to user %d, who is neither root nor you", name, uid),
			"Run the command as that user (with sudo for an installer), or " + otherwise + ".",
		}, true
	case sticky || mode&fs.ModeSymlink != 0:
	case mode&0o002 != 0, mode&0o020 != 0 && (!u.aloneIn(gid) || hasACL(path)):
		fix := fmt.Sprintf("Run `chmod go-w %s`.", quoted)
		if mode&fs.ModeSticky != 0 {
			fix = "Move the stack to a directory of its own."
		}
		return Exposure{path, fmt.Sprintf("other users can write to %s (mode %04o)", name, mode.Perm()), fix}, true
	}
	return Exposure{}, false
}

// hasACL matters because, with an ACL, the group bits also stand for named users.
func hasACL(path string) bool {
	_, err := unix.Getxattr(path, "system.posix_acl_access", nil)
	return err == nil
}
