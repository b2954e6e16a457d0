package harness

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
)

// prebuiltVariable names a directory of built commands. Make sets it, so that root never runs Go.
const prebuiltVariable = "SWITCHGATE_BIN_DIR"

const binDir = "/usr/local/bin"

// command is a binary's contents, or the target of a link to one.
type command struct{ name, content, linkTarget string }

// commands are held in memory, so that every host gets the same build and nothing is left on disk.
var commands = sync.OnceValues(func() ([]command, error) {
	if dir := os.Getenv(prebuiltVariable); dir != "" {
		return readCommands(dir)
	}
	root, err := CheckoutRoot()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "switchgate-bin-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	build := exec.Command(filepath.Join(root, "deploy", "build.sh"), dir)
	build.Env = append(os.Environ(), "SUDO_USER=") // only this user can write to dir
	if output, err := build.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("%w\n%s", err, output)
	}
	return readCommands(dir)
})

// CheckoutRoot returns the top of the checkout that holds the working directory.
func CheckoutRoot() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != "/"; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "cmd", "switchgate")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("run this from a switchgate checkout")
}

func readCommands(dir string) ([]command, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var found []command
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if target, err := os.Readlink(path); err == nil {
			found = append(found, command{name: entry.Name(), linkTarget: target})
			continue
		}
		content, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		found = append(found, command{name: entry.Name(), content: string(content)})
	}
	return found, nil
}

func (s *Server) installBinaries() {
	s.t.Helper()
	built, err := commands()
	s.check("build switchgate", err)
	for _, c := range built {
		path := filepath.Join(binDir, c.name)
		if c.linkTarget == "" {
			s.WriteFile(path, c.content, 0o755)
		} else {
			s.check("link a command", s.Inside(func() error { return os.Symlink(c.linkTarget, path) }))
		}
	}
}
