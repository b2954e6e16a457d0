package workspace_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"switchgate/internal/agent/agenttest"
	"switchgate/internal/agent/workspace"
	"switchgate/internal/system/safefile"
)

func shell(t *testing.T, dir, script string) {
	t.Helper()
	command := exec.Command("sh", "-ec", script)
	command.Dir = dir
	command.Env = []string{"PATH=" + os.Getenv("PATH"), "root=" + workspace.WorktreeRootName, "marker=" + workspace.WorktreeRootName + "/" + workspace.MarkerName}
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
}

func kinds(problems workspace.Problems) []workspace.Kind {
	var all []workspace.Kind
	for _, problem := range problems {
		all = append(all, problem.Kind)
	}
	return all
}

func TestCheckNamesEachFault(t *testing.T) {
	for script, want := range map[string][]workspace.Kind{
		"true":                                nil,
		"chmod g+w . .git":                    {workspace.WrongMode, workspace.WrongMode},
		"chmod 640 $marker":                   {workspace.WrongMode},
		"echo other >$marker":                 {workspace.BadMarker},
		"rm $marker":                          {workspace.Missing},
		"rm $marker; mkfifo -m 600 $marker":   {workspace.WrongType},
		"mv $marker m; ln -s ../m $marker":    {workspace.NotCanonical},
		"mv $root r; ln -s r $root":           {workspace.NotCanonical},
		"mv .git g; echo gitdir: g >.git":     {workspace.NotTopLevel},
		"rm .git/HEAD":                        {workspace.NotTopLevel},
		"echo .. >.git/commondir":             {workspace.BadGitConfig},
		"echo [ >>.git/config":                {workspace.BadGitConfig},
		"git config filter.a.clean cat":       {workspace.BadGitConfig},
		"truncate -s 1G .git/config":          {workspace.WrongType},
		"git remote add origin https://a@b/c": {workspace.BadRemote},
	} {
		w := agenttest.NewWorkspace(t, nil)
		shell(t, w.Path, script)
		if _, problems := workspace.Check(t.Context(), w.Path, w.Owner); !slices.Equal(kinds(problems), want) {
			t.Errorf("%s: got %v, want %v", script, problems, want)
		}
	}
}

func TestCheckDirectory(t *testing.T) {
	dir, self := agenttest.TempDir(t), safefile.Self()
	shell(t, dir, "mkdir -m 700 real real/sub; ln -s real link; touch file")
	for path, want := range map[string][]workspace.Kind{
		dir + "/real/sub": nil,
		dir + "/link/sub": {workspace.NotCanonical},
		dir + "/real/":    {workspace.NotCanonical},
		"real":            {workspace.NotCanonical},
		dir + "/file":     {workspace.WrongType},
		dir + "/absent":   {workspace.Missing},
	} {
		if got := workspace.CheckDirectory(path, self); !slices.Equal(kinds(got), want) {
			t.Errorf("%s: got %v, want %v", path, got, want)
		}
	}
	for _, other := range []safefile.Owner{{UID: self.UID + 1, GID: self.GID}, {UID: self.UID, GID: self.GID + 1}} {
		if got := workspace.CheckDirectory(dir, other); !slices.Equal(kinds(got), []workspace.Kind{workspace.WrongOwner}) {
			t.Errorf("for %s: got %v", other, got)
		}
	}
}

func TestCheckDedicated(t *testing.T) {
	for path, dedicated := range map[string]bool{"/srv/app-data": true, "/srv/app/data": false, "/srv/app": false, "/srv": false, "/home": false} {
		if got := workspace.CheckDedicated(path, "/srv/app"); (got == nil) != dedicated {
			t.Errorf("%s: got %v", path, got)
		}
	}
}

func TestOnlyManagedWorktreesOpen(t *testing.T) {
	for _, c := range []struct{ script, path, cause string }{
		{"true", "task", ""},
		{"git worktree add -q $root/team/other", "team/other", ""},
		{"true", "..", "not a canonical path below"},
		{"git worktree add -q outside", "../outside", "not a canonical path below"},
		{"ln -s task $root/link", "link", "symlink"},
		{"mkdir $root/task/sub", "task/sub", "no .git file"},
		{"git init -q $root/own", "own", "not a file that points into"},
		{"git init -q $root/own; echo gitdir: ../own/.git >$root/task/.git", "task", "not a file that points into"},
		{"cp -r $root/task $root/copy", "copy", "has not registered it"},
		{"echo /elsewhere >.git/worktrees/task/commondir", "task", "has not registered it"},
		{"git config core.pager cat", "task", "core.pager"},
		{"rm $marker", "task", "does not exist"},
	} {
		w := agenttest.NewWorkspace(t, nil)
		shell(t, w.Path, c.script)
		worktree, err := w.OpenWorktree(t.Context(), filepath.Join(w.WorktreeRoot, c.path))
		if c.cause != "" {
			agenttest.Refused(t, err, c.cause)
			continue
		}
		agenttest.Must(t, err)
		worktree.Dir.Close()
	}
}

func TestGitStaysInTheOpenedWorktree(t *testing.T) {
	w := agenttest.NewWorkspace(t, nil)
	worktree, err := w.OpenWorktree(t.Context(), w.Worktree)
	agenttest.Must(t, err)
	defer worktree.Dir.Close()
	shell(t, w.WorktreeRoot, "mv task moved; git init -q task; touch task/decoy moved/real; echo gitdir: ../task/.git >moved/.git")
	if output, err := worktree.Git().Output(t.Context(), nil, []string{"status", "--porcelain"}); string(output) != "?? real\n" {
		t.Errorf("got %q, %v", output, err)
	}
}

func TestInitMakesAValidWorkspaceOnce(t *testing.T) {
	checkout := agenttest.TempDir(t)
	paths := workspace.Paths{DataDir: filepath.Join(agenttest.TempDir(t), "outside")}
	created, err := workspace.Init(t.Context(), checkout, paths)
	if err != nil || len(created) != 5 || agenttest.Exists(paths.DataDir) {
		t.Fatalf("created %q, %v", created, err)
	}
	path := filepath.Join(checkout, workspace.DefaultPath)
	if _, problems := workspace.Check(t.Context(), path, safefile.Self()); problems != nil {
		t.Error(problems)
	}
	if branch := agenttest.Git(t, path, "branch", "--show-current"); branch != "main" {
		t.Errorf("on branch %s", branch)
	}
	if created, err := workspace.Init(t.Context(), checkout, paths); err != nil || created != nil {
		t.Errorf("a second run created %q, %v", created, err)
	}
}

func TestInitRefusesAndChangesNothing(t *testing.T) {
	for _, c := range []struct{ script, path, cause string }{
		{"true", "other", "not the development default"},
		{"mkdir -p -m 700 tmp/opencode-workspace; touch tmp/opencode-workspace/notes", "", "not the top level"},
		{"mkdir real; ln -s real tmp", "", "symlink"},
		{"mkdir -m 777 opencode-data", "", "unsafe mode"},
	} {
		checkout := agenttest.TempDir(t)
		shell(t, checkout, c.script)
		_, err := workspace.Init(t.Context(), checkout, workspace.Paths{Workspace: c.path})
		agenttest.Refused(t, err, c.cause)
		if agenttest.Exists(filepath.Join(checkout, workspace.DefaultConfigDir)) || agenttest.Exists(filepath.Join(checkout, workspace.DefaultPath, ".git")) {
			t.Errorf("%s: something was created", c.script)
		}
	}
}
