package publish

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"switchgate/internal/agent/snapshot"
	"switchgate/internal/system/git"
)

// writeTree stores the snapshot's files that parent tracks or that are not ignored, and returns their tree.
// It does without `git add`, which converts line endings and encodings as .gitattributes tells it to.
func writeTree(ctx context.Context, gitDir string, copied snapshot.Snapshot, parent, index string) (string, error) {
	s := session{git.Runner{Dir: copied.Dir, Env: []string{"GIT_DIR=" + gitDir, "GIT_WORK_TREE=.", "GIT_INDEX_FILE=" + index}}}
	if _, err := s.run(ctx, "", "read-tree", parent); err != nil {
		return "", err
	}
	submodules, err := s.submoduleEntries(ctx)
	if err != nil {
		return "", err
	}
	listed, err := s.run(ctx, "", "ls-files", "-z", "--cached", "--others", "--exclude-standard")
	if err != nil {
		return "", err
	}
	files, err := s.storeFiles(ctx, slices.DeleteFunc(strings.Split(listed, "\x00"), func(path string) bool {
		_, present := slices.BinarySearch(copied.Files, path)
		return !present
	}))
	if err != nil {
		return "", err
	}
	if err := os.Remove(index); err != nil {
		return "", err
	}
	if _, err := s.run(ctx, submodules+files, "update-index", "-z", "--index-info"); err != nil {
		return "", err
	}
	return s.run(ctx, "", "write-tree")
}

// submoduleEntries keeps the submodules whose directory is still there. No file stands for them.
func (s session) submoduleEntries(ctx context.Context) (string, error) {
	staged, err := s.run(ctx, "", "ls-files", "-z", "--stage")
	var entries strings.Builder
	for entry := range strings.SplitSeq(staged, "\x00") {
		if _, path, _ := strings.Cut(entry, "\t"); strings.HasPrefix(entry, "160000 ") {
			if info, err := os.Lstat(filepath.Join(s.Dir, path)); err == nil && info.IsDir() {
				entries.WriteString(entry + "\x00")
			}
		}
	}
	return entries.String(), err
}

// storeFiles writes a blob for each path, and returns the index entries.
func (s session) storeFiles(ctx context.Context, paths []string) (string, error) {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", `\r`)
	var quoted, entries strings.Builder
	for _, path := range paths {
		quoted.WriteString(`"` + escape.Replace(path) + "\"\n")
	}
	output, err := s.run(ctx, quoted.String(), "hash-object", "-w", "--no-filters", "--stdin-paths")
	if err != nil {
		return "", err
	}
	for i, blob := range strings.Fields(output) {
		info, err := os.Lstat(filepath.Join(s.Dir, paths[i]))
		if err != nil {
			return "", err
		}
		fmt.Fprintf(&entries, "%o %s 0\t%s\x00", snapshot.GitMode(uint32(info.Mode().Perm())), blob, paths[i])
	}
	return entries.String(), nil
}
