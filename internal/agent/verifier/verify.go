package verifier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"switchgate/internal/agent/snapshot"
	"switchgate/internal/agent/workspace"
)

// verify runs an admitted command, and then makes sure that the worktree is still what was tested.
func (s *Server) verify(ctx context.Context, worktree *workspace.Worktree, r request) (response, error) {
	scratch, err := os.MkdirTemp("", "verify-")
	if err != nil {
		return response{}, err
	}
	defer func() {
		if err := snapshot.Remove(scratch); err != nil {
			s.stop(fmt.Errorf("remove a snapshot: %w", err))
		}
	}()
	process, manifest, err := s.prepare(ctx, worktree, r.command, scratch)
	if err != nil {
		return response{}, err
	}

	result, err := run(process, min(cmp.Or(r.timeout, s.Timeout), s.Timeout), s.OutputBytes)
	result.Manifest = manifest.String()
	if errors.Is(err, errSurvivors) {
		s.stop(err)
	}
	if err != nil {
		return result, err
	}
	return result, s.checkUnchanged(ctx, r.workdir, manifest)
}

func (s *Server) prepare(ctx context.Context, worktree *workspace.Worktree, argv []string, scratch string) (*exec.Cmd, snapshot.Manifest, error) {
	if argv[0] == "git" {
		manifest, err := snapshot.Hash(ctx, worktree.Dir, s.Snapshot)
		return worktree.Git().Command(ctx, argv[1:]), manifest, err
	}
	copied, err := snapshot.Take(ctx, worktree.Dir, filepath.Join(scratch, "source"), s.Snapshot)
	if err != nil {
		return nil, snapshot.Manifest{}, err
	}
	process := exec.CommandContext(ctx, argv[0], argv[1:]...)
	process.Dir = copied.Dir
	process.Env, err = s.childEnvironment(scratch)
	return process, copied.Manifest, err
}

// childEnvironment holds no secret and no Git identity. The tools are told that there is no network,
// so that they fail at once instead of at the timeout.
func (s *Server) childEnvironment(scratch string) ([]string, error) {
	home, temporary := filepath.Join(scratch, "home"), filepath.Join(scratch, "tmp")
	cache := cmp.Or(s.CacheDir, filepath.Join(scratch, "cache"))
	pairs := []string{
		"HOME=" + home, "TMPDIR=" + temporary, "XDG_CACHE_HOME=" + cache,
		"GOCACHE=" + cache + "/go-build", "GOMODCACHE=" + cache + "/go-mod", "GOPROXY=off", "GOTOOLCHAIN=local",
		"CARGO_HOME=" + cache + "/cargo", "CARGO_NET_OFFLINE=true",
		"npm_config_cache=" + cache + "/npm", "npm_config_store_dir=" + cache + "/pnpm", "npm_config_offline=true",
	}
	for _, name := range []string{"PATH", "GOROOT", "RUSTUP_HOME", "COREPACK_HOME"} { // where the image keeps its tools
		if value, set := os.LookupEnv(name); set {
			pairs = append(pairs, name+"="+value)
		}
	}
	return pairs, errors.Join(os.Mkdir(home, 0o700), os.Mkdir(temporary, 0o700))
}

// checkUnchanged opens the path anew, so it also notices a worktree that was swapped for another.
func (s *Server) checkUnchanged(ctx context.Context, path string, tested snapshot.Manifest) error {
	worktree, err := s.Layout.OpenWorktree(ctx, path)
	if err != nil {
		return err
	}
	defer worktree.Dir.Close()
	now, err := snapshot.Hash(ctx, worktree.Dir, s.Snapshot)
	if err == nil && now != tested {
		return errors.New("the worktree changed while the command ran; verify it again")
	}
	return err
}
