package preflight

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"switchgate/envfile"
	"switchgate/internal/output/printable"
	"switchgate/internal/output/rule"
	"switchgate/internal/pipeline/load/inputfile"
	"switchgate/internal/system/git"
)

const maxTrackedFindings = 20

// checkout returns the top of the Git work tree that holds dir, if there is one.
func checkout(dir string) (string, bool) {
	for ; !exists(filepath.Join(dir, ".git")); dir = filepath.Dir(dir) {
		if dir == filepath.Dir(dir) {
			return "", false
		}
	}
	return dir, true
}

func (a *auditor) checkGit(ctx context.Context) {
	dir := resolve(a.Model.Project.WorkingDir)
	if _, ok := checkout(dir); !ok {
		return
	}
	private := a.privateFiles(dir)
	var tracked, ignored []string
	var both errgroup.Group
	both.Go(func() (err error) {
		tracked, err = git.Runner{Dir: dir}.Tracked(ctx)
		return err
	})
	both.Go(func() (err error) {
		if len(private) > 0 {
			ignored, err = git.Runner{Dir: dir}.Ignored(ctx, private...)
		}
		return err
	})
	if err := both.Wait(); errors.Is(err, git.ErrNotRepository) {
		return
	} else if err != nil {
		a.Add(rule.Unchecked, rule.Place{}, "Git could not list the repository, so what it tracks is unchecked", "Install git, and check that `git ls-files` works here.")
		return
	}
	a.reportTracked(dir, tracked, private)
	for _, name := range private {
		if !slices.Contains(ignored, name) {
			a.Add(rule.GitNotIgnored, rule.Place{File: filepath.Join(dir, name)}, "Git does not ignore "+printable.Text(name)+", so one `git add` would commit its secrets",
				"Add "+printable.Text(name)+" to .gitignore.")
		}
	}
}

// privateFiles lists, relative to dir, the files below it that the stack takes secrets from.
func (a *auditor) privateFiles(dir string) []string {
	paths := []string{a.Env.Path}
	for _, file := range a.Model.EnvFiles {
		if slices.ContainsFunc(file.Keys(), func(key string) bool { return a.exposesSecret(key, file.Reveal(key)) }) {
			paths = append(paths, file.Path)
		}
	}
	for _, s := range a.Model.Project.Secrets {
		paths = append(paths, s.File)
	}
	others, _ := filepath.Glob(filepath.Join(dir, ".env*")) // a directory whose name is no valid pattern has no matches
	paths = append(paths, slices.DeleteFunc(others, func(path string) bool { return !isEnvFileName(filepath.Base(path)) })...)

	var names []string
	for _, path := range paths {
		if name, below := strings.CutPrefix(resolve(path), dir+"/"); below && isFile(path) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (a *auditor) reportTracked(dir string, tracked, private []string) {
	count := 0
	for _, name := range tracked {
		what := sensitiveKind(dir, name)
		if _, found := slices.BinarySearch(private, name); found && what == "" {
			what = "a file of secrets"
		}
		if what == "" {
			continue
		}
		count++
		if count <= maxTrackedFindings {
			a.Add(rule.GitTracked, rule.Place{File: filepath.Join(dir, name)}, "Git tracks "+printable.Text(name)+", "+what,
				"Run `git rm --cached -- "+printable.Path(name)+"`, ignore it, and replace any secret that it held.")
		}
	}
	if count > maxTrackedFindings {
		a.Add(rule.GitTracked, rule.Place{}, fmt.Sprintf("Git tracks %d more files that it should not", count-maxTrackedFindings), "Remove those above, and run the check again.")
	}
}

func hasSuffix(name string, suffixes ...string) bool {
	return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
}

func isEnvFileName(name string) bool {
	return name == ".env" || strings.HasPrefix(name, ".env.") && !envfile.IsExampleName(name)
}

// sensitiveKind says what a tracked file is, if it is something that must never be committed.
func sensitiveKind(dir, name string) string {
	base := path.Base(name)
	is := func(names ...string) bool { return slices.Contains(names, base) }
	switch {
	case envfile.IsExampleName(base) || is(".gitkeep", ".gitignore", "README", "README.md"):
	case isEnvFileName(base):
		return "an env file"
	case is("id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"), hasSuffix(base, ".p12", ".pfx", ".jks", ".ppk"),
		hasSuffix(base, ".pem", ".key", "_key", "_rsa", "_ed25519") && holdsPrivateKey(filepath.Join(dir, name)):
		return "a private key"
	case is(".netrc", ".git-credentials", ".pgpass"), hasSuffix(base, ".kdbx"), hasSuffix(name, ".aws/credentials"), strings.HasPrefix(name, "secrets/"):
		return "a file of secrets"
	case is("Cookies", "Login Data", "Local State", "cookies.sqlite", "logins.json", "key4.db"):
		return "a part of a browser profile"
	case hasSuffix(base, ".dump", ".pgdump", ".rdb", ".sql.gz", ".sql.zst", ".sqlite", ".sqlite3"),
		hasSuffix(base, ".sql") && (strings.Contains(name, "dump") || strings.Contains(name, "backup")):
		return "a database or a dump of one"
	case is("PG_VERSION", "ibdata1"), hasSuffix(base, ".log", ".pid", ".gguf", ".safetensors"),
		strings.HasPrefix(name, "opencode-data/"), strings.HasPrefix(name, ".vercel/"):
		return "runtime state"
	}
	return ""
}

func holdsPrivateKey(path string) bool {
	data, _, _ := inputfile.ReadDirect(path, envfile.MaxBytes) // what cannot be read as a small file is no key
	return bytes.Contains(data, []byte("PRIVATE KEY-----"))
}
