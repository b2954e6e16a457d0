package workspace

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"switchgate/internal/system/git"
	"switchgate/internal/system/safefile"
)

// The fixed names of a workspace.
const (
	// ContainerPath is where containers see the workspace.
	ContainerPath = "/workspace"
	// WorktreeRootName is the directory in the workspace that holds the managed worktrees.
	WorktreeRootName = ".open-pilot-worktrees"
	// MarkerName is the file in the worktree root that says it is managed.
	MarkerName = ".switchyard-managed"
	// MarkerContent is all that the marker holds.
	MarkerContent = "switchyard-managed-worktree-root\n"
)

const largestGitFile = 1 << 20

// Check reports all that is wrong with the workspace at path: the directory, its .git, the Git config
// with its remote URLs, the worktree root and the marker. It changes nothing. It also returns the
// Git config, empty if unread, for a look at the origin. CheckDedicated is a separate call.
func Check(ctx context.Context, path string, owner safefile.Owner) (git.Config, Problems) {
	problems := CheckDirectory(path, owner)
	if !problems.enterable() {
		return git.Config{}, problems
	}
	config, repository := checkRepository(ctx, path, owner)
	return config, slices.Concat(problems, repository, CheckWorktreeRoot(filepath.Join(path, WorktreeRootName), owner))
}

// enterable reports whether the directory that has these problems is there to look into.
func (p Problems) enterable() bool {
	return !slices.ContainsFunc(p, func(p Problem) bool { return p.Kind != WrongOwner && p.Kind != WrongMode })
}

func checkRepository(ctx context.Context, path string, owner safefile.Owner) (git.Config, Problems) {
	gitDir := filepath.Join(path, ".git")
	notTopLevel := Problem{
		NotTopLevel, path, "is not the top level of a Git repository with a .git directory of its own",
		"Clone the project there with `git clone`, as the runtime user.",
	}
	problems := CheckDirectory(gitDir, owner)
	if !problems.enterable() {
		if kind := problems[0].Kind; kind == Missing || kind == WrongType {
			problems = Problems{notTopLevel}
		}
		return git.Config{}, problems
	}
	for _, part := range []string{"HEAD", "objects", "refs"} {
		if _, err := os.Lstat(filepath.Join(gitDir, part)); errors.Is(err, os.ErrNotExist) {
			return git.Config{}, append(problems, notTopLevel)
		}
	}
	config, configProblems := checkGitConfig(ctx, gitDir)
	return config, append(problems, configProblems...)
}

func checkGitConfig(ctx context.Context, gitDir string) (git.Config, Problems) {
	path := filepath.Join(gitDir, "config")
	if _, err := os.Lstat(filepath.Join(gitDir, "commondir")); err == nil {
		return git.Config{}, Problems{{BadGitConfig, gitDir, "has a commondir file, so Git reads another directory's config", "Clone the project again."}}
	}
	text, problems := readSmall(path)
	if problems != nil {
		return git.Config{}, problems
	}
	config, err := git.ParseConfig(ctx, text)
	if _, rejected := errors.AsType[*git.Failure](err); rejected {
		return config, Problems{{BadGitConfig, path, "is not valid Git config", "Correct the line that `git config --list --local` names."}}
	} else if err != nil {
		return config, unopened(path, err)
	}
	for _, key := range config.ForbiddenKeys() {
		problems = append(problems, Problem{
			BadGitConfig, path, fmt.Sprintf("sets %s, which is not among the keys known to run no program and redirect nothing", key),
			"Remove the key with `git config --edit --file " + shellWord(path) + "`.",
		})
	}
	for _, url := range config.RemoteURLs() {
		if _, err := git.ParseRemote(url); err != nil {
			problems = append(problems, Problem{
				BadRemote, path, fmt.Sprintf("has a remote URL that %v", err),
				"Set a plain URL with `git remote set-url`, and revoke any credential that it held.",
			})
		}
	}
	return config, problems
}

// CheckWorktreeRoot says why root is not a safe directory that holds a private, intact marker.
func CheckWorktreeRoot(root string, owner safefile.Owner) Problems {
	create := fmt.Sprintf("As the runtime user, run `umask 077; mkdir -p %s && echo %s > %s`.",
		shellWord(root), MarkerContent[:len(MarkerContent)-1], shellWord(filepath.Join(root, MarkerName)))
	problems := CheckDirectory(root, owner)
	if problems.enterable() {
		problems = append(problems, checkMarker(filepath.Join(root, MarkerName), owner)...)
	}
	for i, problem := range problems {
		if problem.Kind == Missing || problem.Kind == BadMarker {
			problems[i].Fix = create
		}
	}
	return problems
}

func checkMarker(path string, owner safefile.Owner) Problems {
	marker, err := safefile.Open(path, unix.O_PATH)
	if err != nil {
		return unopened(path, err)
	}
	defer marker.Close()
	content, problems := readSmall(path)
	if problems == nil && string(content) != MarkerContent {
		problems = Problems{{Kind: BadMarker, Path: path, Reason: "does not hold the marker's one line"}}
	}
	return append(problems, checkAccess(marker, owner, access{needed: 0o400, banned: 0o077, chmod: "600"})...)
}

// readSmall reads a regular file that is behind no symlink.
func readSmall(path string) ([]byte, Problems) {
	file, err := safefile.Open(path, unix.O_RDONLY)
	if err != nil {
		return nil, unopened(path, err)
	}
	defer file.Close()
	return readOpened(file)
}

func readOpened(file *os.File) ([]byte, Problems) {
	content, err := ReadRegular(file, largestGitFile)
	if errors.Is(err, ErrNotRegular) || errors.Is(err, ErrTooLarge) {
		return nil, Problems{{WrongType, file.Name(), "is not a regular file of at most 1 MiB", "Replace it with one."}}
	} else if err != nil {
		return nil, unopened(file.Name(), err)
	}
	return content, nil
}

// The refusals of ReadRegular.
var (
	ErrNotRegular = errors.New("is not a regular file")
	ErrTooLarge   = errors.New("is too large")
)

// ReadRegular reads a regular file of at most limit bytes.
func ReadRegular(file *os.File, limit int64) ([]byte, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, ErrNotRegular
	}
	content, err := io.ReadAll(io.LimitReader(file, limit+1))
	if int64(len(content)) > limit {
		return nil, ErrTooLarge
	}
	return content, err
}
