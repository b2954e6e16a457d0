package harness

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"
)

var watchedTrees = []string{
	"/etc/systemd", "/etc/ufw", "/etc/default/ufw", "/var/lib/switchgate", "/usr/local/libexec/switchgate", "/srv",
}

// volatileIptables matches the time stamps and the counters of iptables-save.
var volatileIptables = regexp.MustCompile(`(?m)^#.*$| \[\d+:\d+\]$`)

// Snapshot is everything that an install can change. Compare two with cmp.Diff.
type Snapshot struct {
	Files      map[string]File
	Nftables   []string             // lines, without counters
	Iptables   []string             // lines, IPv4 then IPv6, without counters
	Containers map[string]Container // by name; empty while Docker is stopped
}

// File is a file, a directory or a symlink.
type File struct {
	Mode     fs.FileMode
	UID, GID uint32
	Content  string // a file's SHA-256, or a symlink's target
	Modified time.Time
}

// Container tells a container from a restarted or a re-created one.
type Container struct{ ID, Status, Started string }

// Snapshot records the server's state, and changes none of it.
func (s *Server) Snapshot() Snapshot {
	s.t.Helper()
	files := map[string]File{}
	s.check("record the files", s.Inside(func() error { return recordFiles(files) }))
	iptables := volatileIptables.ReplaceAllString(s.Shell("iptables-save; ip6tables-save"), "")
	return Snapshot{
		Files:      files,
		Nftables:   strings.Split(s.Run("nft", "--stateless", "list", "ruleset"), "\n"),
		Iptables:   strings.Split(iptables, "\n"),
		Containers: s.Containers(),
	}
}

// WithoutFileTimes is for comparing the state after an undo, which writes the old contents anew.
func (s Snapshot) WithoutFileTimes() Snapshot {
	s.Files = maps.Clone(s.Files)
	for path, file := range s.Files {
		file.Modified = time.Time{}
		s.Files[path] = file
	}
	return s
}

// Containers returns every container, stopped ones too, by name.
func (s *Server) Containers() map[string]Container {
	s.t.Helper()
	containers := map[string]Container{}
	if !s.dockerRuns() {
		return containers
	}
	const format = "{{.Name}} {{.Id}} {{.State.Status}} {{.State.StartedAt}}"
	listing := s.Shell(`docker ps --all --quiet | xargs --no-run-if-empty docker inspect --format "$1"`, format)
	for fields := range slices.Chunk(strings.Fields(listing), 4) {
		containers[strings.TrimPrefix(fields[0], "/")] = Container{fields[1], fields[2], fields[3]}
	}
	return containers
}

func recordFiles(files map[string]File) error {
	for _, tree := range watchedTrees {
		err := filepath.Walk(tree, func(path string, info fs.FileInfo, err error) error {
			if err == nil {
				files[path], err = describe(path, info)
			}
			if path == tree && errors.Is(err, fs.ErrNotExist) {
				return nil
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func describe(path string, info fs.FileInfo) (file File, err error) {
	file = File{Mode: info.Mode(), Modified: info.ModTime()}
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		file.UID, file.GID = stat.Uid, stat.Gid
	}
	switch info.Mode().Type() {
	case fs.ModeSymlink:
		file.Content, err = os.Readlink(path)
	case 0:
		var content []byte
		content, err = os.ReadFile(path)
		file.Content = fmt.Sprintf("%x", sha256.Sum256(content))
	}
	return file, err
}
