// Package publish commits what the verifier verified, and pushes it to the one configured origin.
package publish

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"switchgate/internal/agent/environ"
	"switchgate/internal/agent/snapshot"
	"switchgate/internal/agent/workspace"
	"switchgate/internal/output/rule"
	"switchgate/internal/system/git"
)

// Commit commits the worktree if it still has the verified manifest, and returns the commit that HEAD then
// names. Git reads a private copy that has that manifest, so a later edit cannot get in. If HEAD already
// holds those files, no commit is made.
func Commit(ctx context.Context, worktree *workspace.Worktree, verified snapshot.Manifest, message string, env environ.Variables) (string, error) {
	if _, err := os.Lstat(filepath.Join(worktree.GitDir, "MERGE_HEAD")); err == nil {
		return "", rule.Commit.Refuse("a merge is in progress in the worktree", "Finish or abort it first.")
	}
	scratch, err := os.MkdirTemp("", "commit-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(scratch)
	copied, err := snapshot.Take(ctx, worktree.Dir, filepath.Join(scratch, "source"), snapshot.HighestLimits)
	if err != nil {
		return "", err
	}
	if copied.Manifest != verified {
		return "", rule.Manifest.Refuse("the worktree is not what was verified: its manifest differs", "Verify it again, and pass the new manifest.")
	}

	repository := session{worktree.Git()}
	repository.Env = append(repository.Env, identity(worktree.Config, env)...)
	parent, err := repository.head(ctx)
	if err != nil {
		return "", err
	}
	tree, err := writeTree(ctx, worktree.GitDir, copied, parent, filepath.Join(scratch, "index"))
	if err != nil {
		return "", err
	}
	commit, err := repository.advance(ctx, parent, tree, fmt.Sprintf("%s\n\nVerified-Manifest: %s\n", strings.TrimSpace(message), verified))
	if err != nil {
		return "", err
	}
	_, err = repository.run(ctx, "", "read-tree", commit) // the worktree's own index; no file is touched
	return commit, err
}

// identity follows Git's order: the environment, then the repository's user.name and user.email.
func identity(config git.Config, env environ.Variables) []string {
	name := cmp.Or(env["GIT_AUTHOR_NAME"], config.Value("user", "name"), "switchgate-agent")
	email := cmp.Or(env["GIT_AUTHOR_EMAIL"], config.Value("user", "email"), "switchgate-agent@localhost")
	return []string{
		"GIT_AUTHOR_NAME=" + name, "GIT_COMMITTER_NAME=" + cmp.Or(env["GIT_COMMITTER_NAME"], name),
		"GIT_AUTHOR_EMAIL=" + email, "GIT_COMMITTER_EMAIL=" + cmp.Or(env["GIT_COMMITTER_EMAIL"], email),
	}
}

// session runs plumbing, whose arguments are all ours or Git's own.
type session struct{ git.Runner }

func (s session) run(ctx context.Context, input string, arguments ...string) (string, error) {
	output, err := s.Output(ctx, strings.NewReader(input), arguments)
	if failure, ok := errors.AsType[*git.Failure](err); ok {
		err = fmt.Errorf("%w: %s", failure, failure.Explanation())
	}
	return strings.TrimSuffix(string(output), "\n"), err
}

func (s session) head(ctx context.Context) (string, error) {
	commit, err := s.run(ctx, "", "rev-parse", "--verify", "--quiet", "HEAD^{commit}")
	if _, unborn := errors.AsType[*git.Failure](err); unborn {
		return "", rule.NoCommit.Refuse("the worktree's branch has no commit", "Create the worktree from a branch that has one.")
	}
	return commit, err
}

// advance moves HEAD to a new commit of tree, provided that it is still at parent.
func (s session) advance(ctx context.Context, parent, tree, message string) (string, error) {
	if old, err := s.run(ctx, "", "rev-parse", parent+"^{tree}"); err != nil || old == tree {
		return parent, err
	}
	commit, err := s.run(ctx, message, "commit-tree", "--no-gpg-sign", "-p", parent, tree)
	if err != nil {
		return "", err
	}
	_, err = s.run(ctx, "", "update-ref", "-m", "verified commit", "HEAD", commit, parent)
	return commit, err
}
