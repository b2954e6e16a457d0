package testhost

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	suite = "trixie"
	// Ubuntu's apt does not trust Debian's archive unless it is given this.
	debianKeyring = "/usr/share/keyrings/debian-archive-keyring.gpg"
)

var serverPackages = []string{
	"systemd", "systemd-sysv", "dbus", "sudo", "procps", "ca-certificates",
	"iproute2", "nftables", "iptables", "ufw", "conntrack",
	"docker.io", "docker-cli", "docker-compose",
	"busybox-static", "nginx-light", "squid", "openssh-server", "postgresql", "docker-registry",
	"curl", "netcat-openbsd", "socat", "strace", "jq", "git", "make", "python3",
	"ansible-core", "bash-completion",
}

// debianRoot returns a root file system with serverPackages, which has never booted.
func debianRoot(logf logger) (string, error) {
	include := "--include=" + strings.Join(serverPackages, ",")
	return cached("debian", suite+include, func(dir string) error {
		logf("building the test host's Debian system; this takes a minute or two, once")
		if err := runContained("mmdebstrap", "--variant=minbase", "--keyring="+debianKeyring, include, suite, dir); err != nil {
			return fmt.Errorf("%w\nthis needs Debian's archive, and a debian-archive-keyring from 2023 or later", err)
		}
		return nil
	})
}

// installTools installs what the machine itself needs to build and boot a server.
func installTools(logf logger) error {
	dir, err := cacheSubdirectory("debian")
	if err != nil {
		return err
	}
	if len(missingTools()) == 0 {
		return nil
	}
	lock, err := lockDirectory(dir, unix.LOCK_EX) // apt-get update refuses to run twice at once
	if err != nil {
		return err
	}
	defer lock.Close()
	missing := missingTools()
	if len(missing) == 0 {
		return nil
	}
	logf("installing %s", strings.Join(missing, ", "))
	// One dead third-party source fails the update, yet the install may well work.
	updateErr := aptGet("update")
	if err := aptGet(append([]string{"install", "--yes", "--no-install-recommends"}, missing...)...); err != nil {
		return fmt.Errorf("install the packages %s and try again: %w", strings.Join(missing, " "), errors.Join(updateErr, err))
	}
	return nil
}

func missingTools() []string {
	var packages []string
	if _, err := exec.LookPath("mmdebstrap"); err != nil {
		packages = append(packages, "mmdebstrap")
	}
	if _, err := exec.LookPath("systemd-nspawn"); err != nil {
		packages = append(packages, "systemd-container")
	}
	if _, err := os.Stat(debianKeyring); err != nil {
		packages = append(packages, "debian-archive-keyring")
	}
	return packages
}

func aptGet(args ...string) error {
	cmd := exec.Command("apt-get", append([]string{"-qq", "-o", "DPkg::Lock::Timeout=120"}, args...)...)
	cmd.Env = append(os.Environ(), "DEBIAN_FRONTEND=noninteractive")
	return runTool(cmd)
}
