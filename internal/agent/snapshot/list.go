package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"switchgate/internal/output/printable"
	"switchgate/internal/output/rule"
	"switchgate/internal/system/safefile"
)

const deepest = 256

// tree is the relative paths below a directory. Parents come before their children.
type tree struct {
	directories, files []string
	limit              int64
}

func list(ctx context.Context, root *os.File, limit int64) (*tree, error) {
	t := &tree{limit: limit}
	err := t.add(root, ".")
	for next := 0; err == nil && next < len(t.directories); next++ {
		err = ctx.Err()
		if err == nil {
			err = t.add(root, t.directories[next])
		}
	}
	slices.Sort(t.files)
	return t, err
}

func (t *tree) add(root *os.File, dirPath string) error {
	dir, err := safefile.OpenIn(root, dirPath, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return unusable(dirPath, err)
	}
	defer dir.Close()
	for {
		entries, err := dir.ReadDir(512)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return unusable(dirPath, err)
		}
		for _, entry := range entries {
			if err := t.addEntry(path.Join(dirPath, entry.Name()), entry); err != nil {
				return err
			}
		}
	}
}

func (t *tree) addEntry(name string, entry fs.DirEntry) error {
	switch {
	case name == ".git":
		return nil
	case strings.EqualFold(entry.Name(), ".git"):
		return refuse(name, "belongs to a nested repository, whose config could run programs", "Remove it from the worktree.")
	case entry.Type()&fs.ModeSymlink != 0:
		return unusable(name, unix.ELOOP)
	case entry.Type().IsRegular():
		t.files = append(t.files, name)
	case !entry.IsDir():
		return unusable(name, errSpecial)
	case strings.Count(name, "/") >= deepest:
		return refuse(name, "is more than 256 directories deep", "Flatten the tree.")
	default:
		t.directories = append(t.directories, name)
	}
	if int64(len(t.files)+len(t.directories)) > t.limit {
		return rule.Snapshot.Refuse(fmt.Sprintf("the worktree has more than %d files and directories", t.limit),
			"Remove build output from it, or raise SWITCHYARD_VERIFIER_SNAPSHOT_MAX_FILES.")
	}
	return nil
}

var (
	errSpecial = errors.New("not a regular file")
	errChanged = errors.New("changed")
)

func unusable(name string, err error) error {
	switch {
	case errors.Is(err, unix.ELOOP):
		return refuse(name, "is a symlink", "Replace it with the file itself.")
	case errors.Is(err, errSpecial):
		return refuse(name, "is neither a regular file nor a directory", "Remove it from the worktree.")
	case errors.Is(err, errChanged), errors.Is(err, fs.ErrNotExist):
		return refuse(name, "changed while it was being read", "Try again when nothing is editing the worktree.")
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return refuse(name, fmt.Sprintf("cannot be read or copied: %v", err), "Make it readable by the runtime user, and see that /tmp has room.")
}

func refuse(name, reason, fix string) error {
	return rule.Snapshot.Refuse(printable.Text(name)+" "+reason, fix)
}
