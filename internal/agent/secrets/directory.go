// Package secrets turns a directory of secret files into environment variables.
package secrets

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"switchgate/internal/agent/environ"
	"switchgate/internal/agent/workspace"
	"switchgate/internal/output/printable"
	"switchgate/internal/output/rule"
	"switchgate/internal/system/safefile"
)

// MaxFileBytes limits one secret file. The kernel refuses a variable of twice this.
const MaxFileBytes = 64 << 10

const (
	largestTotal = 512 << 10
	mostEntries  = 1024
)

// Load reads the secrets in path, and returns what Parse makes of them.
func Load(path string) (variables environ.Variables, skipped []string, err error) {
	dir, names, err := openDirectory(path)
	if err != nil {
		return nil, nil, err
	}
	defer dir.Close()

	contents, total := map[string]string{}, 0
	for _, name := range names {
		text := ""
		if isExported(name) {
			if text, err = readSecret(dir, name); err != nil {
				return nil, nil, err
			}
		}
		total += len(text)
		if total > largestTotal {
			return nil, nil, refuse(path, "holds more than 512 KiB of secrets", "Let the program read the large files itself.")
		}
		contents[name] = text
	}
	return Parse(path, contents)
}

func openDirectory(path string) (*os.File, []string, error) {
	dir, err := safefile.Open(path, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return nil, nil, refuseUnread(path, err)
	}
	names, err := listChecked(dir)
	if err != nil {
		_ = dir.Close()
		return nil, nil, err
	}
	return dir, names, nil
}

func listChecked(dir *os.File) ([]string, error) {
	if err := checkWriters(dir); err != nil {
		return nil, err
	}
	var filesystem unix.Statfs_t
	if err := unix.Fstatfs(int(dir.Fd()), &filesystem); err != nil {
		return nil, refuseUnread(dir.Name(), err)
	}
	if workspace.IsMountPoint(dir.Name()) && filesystem.Flags&unix.ST_RDONLY == 0 {
		return nil, refuse(dir.Name(), "is mounted writable, so the agent could plant variables for its next start", "Mount it with `read_only: true`.")
	}
	names, err := dir.Readdirnames(mostEntries + 1)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, refuseUnread(dir.Name(), err)
	}
	if len(names) > mostEntries {
		return nil, refuse(dir.Name(), "has more than 1024 entries", "Use a directory that holds only secrets.")
	}
	slices.Sort(names)
	return names, nil
}

func readSecret(dir *os.File, name string) (string, error) {
	path := filepath.Join(dir.Name(), name)
	file, err := safefile.OpenIn(dir, name, unix.O_RDONLY)
	if err != nil {
		return "", refuseUnread(path, err)
	}
	defer file.Close()
	content, err := workspace.ReadRegular(file, MaxFileBytes)
	if err != nil {
		return "", refuseUnread(path, err)
	}
	if slices.Contains(content, 0) {
		return "", refuse(path, "holds a NUL byte, which no variable can", "Save it as UTF-8 text, not as UTF-16 or binary.")
	}
	return string(content), checkWriters(file)
}

// checkWriters admits root as well as the runtime user, since root owns the files of Compose's `secrets:`.
func checkWriters(file *os.File) error {
	var stat unix.Stat_t
	if err := unix.Fstat(int(file.Fd()), &stat); err != nil {
		return refuseUnread(file.Name(), err)
	}
	if self := safefile.Self(); stat.Uid != 0 && int(stat.Uid) != self.UID {
		return refuse(file.Name(), fmt.Sprintf("is owned by user %d, who is neither root nor the runtime user", stat.Uid),
			fmt.Sprintf("Run `chown %s` on it on the host.", self))
	}
	if stat.Mode&0o022 != 0 {
		return refuse(file.Name(), fmt.Sprintf("can be written by other users (mode %04o)", stat.Mode&0o7777), "Run `chmod go-rwx` on it on the host.")
	}
	return nil
}

func refuseUnread(path string, err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return refuse(path, "does not exist", "Mount the secrets directory there, read-only.")
	case errors.Is(err, unix.ELOOP):
		return refuse(path, "is a symlink or lies behind one", "Put the file or directory itself there.")
	case errors.Is(err, fs.ErrPermission):
		return refuse(path, "cannot be read by the runtime user", fmt.Sprintf("Run `chown %s` on it on the host.", safefile.Self()))
	case errors.Is(err, workspace.ErrTooLarge):
		return refuse(path, "is larger than 64 KiB", "Give it a name with a dot, which is not exported, and let the program read it.")
	case errors.Is(err, workspace.ErrNotRegular):
		return refuse(path, "is not a regular file", "Move it out of the secrets directory.")
	}
	return fmt.Errorf("read the secrets: %w", err)
}

func refuse(path, reason, fix string) error {
	return rule.SecretsDirectory.Refuse(printable.Text(path)+" "+reason, fix)
}
