package preflight

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"switchgate/internal/output/printable"
	"switchgate/internal/output/rule"
	"switchgate/internal/pipeline/compile"
	"switchgate/internal/pipeline/load/compose"
	"switchgate/internal/pipeline/load/inputfile"
	"switchgate/internal/release/bindmount"
	"switchgate/internal/secret"
)

// checkCredentialFiles covers the files of Compose secrets, and those that keys such as TOKEN_FILE point at.
func (a *auditor) checkCredentialFiles() {
	inContainer := map[string]bool{}
	for name, service := range a.Model.Services() {
		for _, used := range service.Secrets {
			if path := a.Model.Project.Secrets[used.Source].File; path != "" {
				place := a.Model.PlaceOf("secrets", used.Source, "file")
				place.Service = name
				a.checkCredentialFile(path, place)
			}
		}
		for _, v := range a.variables[name] {
			if !namesCredentialFile(v.Key) {
				continue
			}
			inContainer[v.Value.Reveal()] = true
			if path := hostPath(a.mounts[name], v.Value.Reveal()); isFile(path) {
				a.checkCredentialFile(path, v.Place)
			}
		}
	}
	for _, key := range a.Env.Keys() {
		if value := a.Env.Reveal(key); namesCredentialFile(key) && value != "" && !inContainer[value] {
			if below, ok := strings.CutPrefix(value, "~/"); ok {
				value = filepath.Join(a.User.Home, below)
			}
			if path := compile.Absolute(a.Model.Project.WorkingDir, value); isFile(path) {
				place := a.Env.Place(key)
				place.Service = a.readerOf(path)
				a.checkCredentialFile(path, place)
			}
		}
	}
}

// readerOf returns a service that mounts a file, and prefers one that runs as the file's owner.
func (a *auditor) readerOf(path string) (reader string) {
	info, err := os.Lstat(path)
	resolved := resolve(path)
	for name := range a.Model.Services() {
		if !slices.ContainsFunc(a.mounts[name], func(m hostMount) bool { return m.holds(resolved) }) {
			continue
		}
		reader = name
		if err == nil && a.mayOwn(name, info) {
			break
		}
	}
	return reader
}

// mayOwn reports whether a file's owner is the user that a service runs as.
func (a *auditor) mayOwn(service string, info fs.FileInfo) bool {
	const firstOrdinaryUID = 1000
	uid, _ := inputfile.Owner(info)
	if runsAs, numeric := bindmount.ParseUser(a.Model.Project.Services[service].User); numeric && runsAs.UID != 0 {
		return uid == runsAs.UID
	}
	// Many entrypoints start as root and drop to the user that a variable names.
	named := slices.ContainsFunc(a.variables[service], func(v compose.Variable) bool {
		return strings.HasSuffix(v.Key, "UID") && v.Value.Reveal() == strconv.Itoa(uid)
	})
	// An image's own user is unknown here, so any system account may be it.
	return named || uid < firstOrdinaryUID
}

func namesCredentialFile(key string) bool {
	stem := strings.TrimSuffix(strings.TrimSuffix(key, "_FILE"), "_PATH")
	return stem != key && secret.KindOf(stem) >= secret.Token
}

// isFile reports whether there is something at path, other than a directory.
func isFile(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && !info.IsDir()
}

// hostPath returns the host's name for a path in a container, if a bind mount provides it.
func hostPath(mounts []hostMount, path string) string {
	var best hostMount
	for _, m := range mounts {
		if within(path, m.target) && len(m.target) >= len(best.target) {
			best = m
		}
	}
	if best.source == "" || best.single {
		return ""
	}
	return filepath.Join(best.source, path[len(best.target):])
}

func (a *auditor) checkCredentialFile(path string, place rule.Place) {
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrPermission) {
		a.Add(rule.Unchecked, place, "this user cannot see a credential file, so it is unchecked", "Run the check with sudo.")
		return
	} else if err != nil {
		predicate, fix := inputfile.Explain(err)
		a.Add(rule.CredentialFile, place, "a credential file "+predicate, fix)
		return
	}
	subject, quoted := "the credential file "+printable.Text(path), printable.Path(path)
	if !info.Mode().IsRegular() {
		a.Add(rule.CredentialFile, place, subject+" is not a regular file", "Put the file itself there, not a link or directory.")
		return
	}
	if mode := info.Mode().Perm(); mode&0o077 != 0 {
		a.Add(rule.CredentialFile, place, fmt.Sprintf("%s has mode %04o, so other users have access to it", subject, mode),
			"Run `chmod 600 "+quoted+"`, and give it to the user that the service runs as.")
	}
	if uid, _ := inputfile.Owner(info); !a.User.Trusts(info) && !a.mayOwn(place.Service, info) {
		a.Add(rule.CredentialFile, place, fmt.Sprintf("%s belongs to user %d, who is not root, you or the service's `user`", subject, uid),
			"Give "+quoted+" to the user that the service runs as, and name that user with `user:`.")
	}
}
