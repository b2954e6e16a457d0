package release

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/compose-spec/compose-go/v2/types"
	"golang.org/x/sys/unix"

	"switchgate/internal/release/bindmount"
	"switchgate/internal/state"
	"switchgate/internal/system/docker"
	"switchgate/internal/system/safefile"
)

const (
	// maxCopyBytes keeps the stored generations small. A larger file is mounted from where it is.
	maxCopyBytes = 16 << 20
	aclAttribute = "system.posix_acl_access"
)

// Copy is a file under `configs:` or `secrets:` as it was at an install. Containers mount it in place of the user's,
// so that an edit is a change of the release, and a rollback need not write to the user's file.
type Copy struct {
	// Name is a digest of the content and of who may read it.
	Name string `json:"name"`
	Of   string `json:"of"`

	// The rest is known only to the run that built the release.
	content, acl []byte
	mode         fs.FileMode
	owner        safefile.Owner
}

func copiesDir(store state.Store) string { return filepath.Join(store.Dir(), state.CopiesFolder) }

// Path is where the copy is stored.
func (c Copy) Path(store state.Store) string { return filepath.Join(copiesDir(store), c.Name) }

// copyFiles points the project's configs and secrets at copies, which it adds to the release. It returns the files that nothing mounts any more.
func copyFiles(project *types.Project, store state.Store, release *Release) (originals []string, err error) {
	if len(project.Configs)+len(project.Secrets) == 0 || docker.RemapsUsers() {
		return nil, nil // A remapped root could not enter our directory.
	}
	redirect := func(file *string) {
		stored, copied, copyErr := readCopy(*file)
		err = errors.Join(err, copyErr)
		if copied {
			originals, release.Copies = append(originals, *file), append(release.Copies, stored)
			*file = stored.Path(store)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(project.Configs)) {
		config := project.Configs[name]
		redirect(&config.File)
		project.Configs[name] = config
	}
	for _, name := range slices.Sorted(maps.Keys(project.Secrets)) {
		secret := project.Secrets[name]
		redirect(&secret.File)
		project.Secrets[name] = secret
	}
	stillMounted := bindmount.Sources(project)
	return slices.DeleteFunc(originals, func(path string) bool {
		return slices.ContainsFunc(stillMounted, func(source bindmount.Source) bool { return source.Path == path })
	}), err
}

// readCopy copies only a plain file on a disk. What is kept in memory, such as a decrypted secret, must not be stored.
func readCopy(path string) (c Copy, copied bool, err error) {
	resolved, _ := filepath.EvalSymlinks(path)
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() > maxCopyBytes || bindmount.Volatile(resolved) {
		return c, false, nil //nolint:nilerr // Compose reports a file that is missing.
	}
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return c, false, err
	}
	defer file.Close()
	var stat unix.Stat_t
	if err := unix.Fstat(int(file.Fd()), &stat); err != nil {
		return c, false, err
	}
	var fileSystem unix.Statfs_t
	if unix.Fstatfs(int(file.Fd()), &fileSystem) == nil && (fileSystem.Type == unix.TMPFS_MAGIC || fileSystem.Type == unix.RAMFS_MAGIC) {
		return c, false, nil
	}
	c = Copy{Of: path, mode: fs.FileMode(stat.Mode).Perm(), owner: safefile.Owner{UID: int(stat.Uid), GID: int(stat.Gid)}}
	acl := make([]byte, 4096)
	if size, err := unix.Fgetxattr(int(file.Fd()), aclAttribute, acl); err == nil {
		c.acl = acl[:size]
	}
	c.content, err = io.ReadAll(io.LimitReader(file, maxCopyBytes))
	c.Name = string(state.DigestOf(fmt.Appendf(nil, "%s %o %x %s", c.owner, c.mode, c.acl, c.content)))
	return c, err == nil, err
}

// Stored reports whether the copy is there, and whole if its content is known.
func (c Copy) Stored(store state.Store) bool {
	content, err := os.ReadFile(c.Path(store))
	return err == nil && (c.content == nil || bytes.Equal(content, c.content))
}

// Store writes the copy.
func (c Copy) Store(store state.Store) error {
	if err := safefile.MakeDirs(copiesDir(store), 0o700); err != nil {
		return err
	}
	if err := safefile.WriteFrom(c.Path(store), bytes.NewReader(c.content), c.mode, c.owner); err != nil || c.acl == nil {
		return err
	}
	return unix.Setxattr(c.Path(store), aclAttribute, c.acl, 0)
}

// PruneCopies removes the copies that none of the releases has.
func PruneCopies(store state.Store, kept []*Release) {
	entries, _ := os.ReadDir(copiesDir(store))
	for _, entry := range entries {
		has := func(r *Release) bool {
			return slices.ContainsFunc(r.Copies, func(c Copy) bool { return c.Name == entry.Name() })
		}
		if !slices.ContainsFunc(kept, has) {
			_ = os.Remove(filepath.Join(copiesDir(store), entry.Name())) // The next release tries again.
		}
	}
}
