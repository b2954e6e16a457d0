// Package syspath knows which paths belong to the system or to a person, and so never to a service.
package syspath

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// systemTrees belong to the system all the way down.
var systemTrees = []string{
	"/bin", "/boot", "/dev", "/etc", "/lib", "/lib32", "/lib64", "/libx32", "/proc", "/sbin", "/snap", "/sys", "/usr",
	"/run/docker", "/run/switchgate", "/run/systemd", "/run/user", "/var/spool", "/var/lib/apt",
	"/var/lib/containerd", "/var/lib/docker", "/var/lib/dpkg", "/var/lib/switchgate", "/var/lib/systemd", "/var/lib/tailscale",
}

// systemDirs may hold a service's directory, but are never one.
var systemDirs = []string{
	"/", "/home", "/media", "/mnt", "/opt", "/root", "/run", "/run/lock", "/srv", "/tmp", "/var", "/var/backups",
	"/var/cache", "/var/lib", "/var/local", "/var/log", "/var/mail", "/var/opt", "/var/tmp",
}

// Reserved reports whether path is a system directory or a home, which we never give away.
func Reserved(path string) bool { return isSystem(path) || isHome(path) }

func isSystem(path string) bool {
	return slices.Contains(systemDirs, path) || strings.Contains(path+"/", "/.ssh/") || slices.ContainsFunc(systemTrees, func(tree string) bool {
		return path == tree || strings.HasPrefix(path, tree+"/")
	})
}

// isHome reports whether path is where a person logs in. A service account's home is ordinary data.
func isHome(path string) bool {
	if filepath.Dir(path) == "/home" {
		return true
	}
	accounts, _ := os.ReadFile("/etc/passwd")
	for line := range strings.Lines(string(accounts)) {
		fields := strings.Split(strings.TrimSpace(line), ":")
		if len(fields) == 7 && filepath.Clean(fields[5]) == path && strings.HasSuffix(fields[6], "sh") {
			return true
		}
	}
	return false
}
