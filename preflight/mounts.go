package preflight

import (
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"switchgate/internal/output/finding"
	"switchgate/internal/output/printable"
	"switchgate/internal/output/rule"
	"switchgate/internal/pipeline/compile"
	"switchgate/internal/pipeline/load/inputfile"
	"switchgate/internal/release/bindmount"
)

// hostMount is a host path that a container sees.
type hostMount struct {
	source   string
	resolved string // source with its symlinks followed
	target   string
	readOnly bool
	single   bool // a Compose secret or config
	place    rule.Place
}

// is reports whether test holds for the path as written or as resolved.
func (m hostMount) is(test func(path string) bool) bool { return test(m.source) || test(m.resolved) }

func (m hostMount) holds(path string) bool {
	return m.is(func(dir string) bool { return within(path, dir) })
}

// String shows the path only if it exists, since any value at all can end up as a bind source.
func (m hostMount) String() string {
	if exists(m.source) {
		return printable.Text(m.source)
	}
	return "the path on this line"
}

// within reports whether path is dir or lies below it.
func within(path, dir string) bool {
	return path == dir || strings.HasPrefix(path, strings.TrimSuffix(dir, "/")+"/")
}

func overlap(a, b string) bool { return within(a, b) || within(b, a) }

// resolve follows the symlinks in the part of path that exists.
func resolve(path string) string {
	const maxPath = 4096
	for dir := path; len(path) < maxPath && filepath.IsAbs(dir) && dir != "/"; dir = filepath.Dir(dir) {
		if resolved, err := filepath.EvalSymlinks(dir); err == nil {
			return filepath.Join(resolved, path[len(dir):])
		}
	}
	return path
}

// hostMounts lists binds, named volumes that are binds in disguise, and the files of secrets and configs.
func (a *auditor) hostMounts(service types.ServiceConfig) []hostMount {
	var mounts []hostMount
	add := func(source string, m hostMount) {
		if filepath.IsAbs(source) {
			m.source = filepath.Clean(source)
			m.resolved = resolve(m.source)
			mounts = append(mounts, m)
		}
	}
	project := a.Model.Project
	for _, volume := range service.Volumes {
		source := volume.Source
		if volume.Type != types.VolumeTypeBind {
			source = project.Volumes[volume.Source].DriverOpts["device"]
		}
		add(source, hostMount{target: path.Clean(volume.Target), readOnly: volume.ReadOnly, place: a.Model.VolumePlace(service.Name, volume.Target)})
	}
	for _, s := range service.Secrets {
		add(project.Secrets[s.Source].File, hostMount{target: compile.Absolute("/run/secrets", s.Target), readOnly: true, single: true, place: a.Model.Place(service.Name, "secrets")})
	}
	for _, c := range service.Configs {
		add(project.Configs[c.Source].File, hostMount{target: compile.Absolute("/", c.Target), readOnly: true, single: true, place: a.Model.Place(service.Name, "configs")})
	}
	return mounts
}

// homes are the host's home directories.
type homes []string

func findHomes(user inputfile.User) homes {
	all := append(inputfile.Homes(), user.Home, "/root")
	return slices.DeleteFunc(all, func(home string) bool { return !filepath.IsAbs(home) || home == "/" })
}

// split returns the home that path lies in, and the rest of the path.
func (h homes) split(path string) (home, rest string) {
	if below, ok := strings.CutPrefix(path, "/home/"); ok {
		name, _, _ := strings.Cut(below, "/")
		home = "/home/" + name
	}
	for _, candidate := range h {
		if within(path, candidate) && len(candidate) > len(home) {
			home = candidate
		}
	}
	if home == "" {
		return "", ""
	}
	return home, strings.TrimPrefix(path[len(home):], "/")
}

func (h homes) isOrHoldsOne(path string) bool {
	home, rest := h.split(path)
	return home != "" && rest == "" || path == "/home" || slices.ContainsFunc(h, func(home string) bool { return within(home, path) })
}

var (
	// credentialStores are relative to a home. Any part of one is a credential, and so is any directory above one.
	credentialStores = []string{
		".ssh", ".aws", ".azure", ".gcloud", ".gnupg", ".kube", ".git-credentials", ".netrc", ".password-store",
		".docker/config.json", ".cargo/credentials", ".cargo/credentials.toml", ".gem/credentials", ".config/gcloud", ".config/gh",
		".config/rclone", ".config/op", ".config/1Password", ".config/Bitwarden", ".local/share/keyrings",
		".mozilla", ".thunderbird", ".config/google-chrome", ".config/chromium", ".config/BraveSoftware", ".config/microsoft-edge",
	}
	cloudDrives   = []string{"Dropbox", "Google Drive", "GoogleDrive", "OneDrive", "Nextcloud"}
	engineSockets = []string{"/var/run/docker.sock", "/run/docker.sock", "/run/containerd/containerd.sock", "/run/podman/podman.sock"}
	// plainDevices give a container no hold on the host, and need to be writable to work.
	plainDevices = []string{"/dev/null", "/dev/zero", "/dev/random", "/dev/urandom", "/dev/net/tun", "/dev/dri"}
	systemTrees  = []string{"/bin", "/boot", "/dev", "/etc", "/lib", "/lib64", "/proc", "/sbin", "/sys", "/usr"}
)

func (h homes) isCredentialStore(path string) bool {
	if _, rest := h.split(path); rest != "" {
		return slices.Contains(cloudDrives, rest) || rest == ".npmrc" ||
			slices.ContainsFunc(credentialStores, func(store string) bool { return overlap(rest, store) })
	}
	return within("/etc/ssh", path) || within("/etc/shadow", path) || within(path, "/etc/ssh") && strings.HasSuffix(path, "_key")
}

func reachesEngine(path string) bool {
	rootless, _ := filepath.Match("/run/user/*", path)
	return rootless || path == "/run/user" || slices.ContainsFunc(engineSockets, func(socket string) bool {
		return within(socket, path) || filepath.Base(socket) == filepath.Base(path)
	})
}

func inSystemTree(path string) bool {
	return slices.ContainsFunc(systemTrees, func(tree string) bool { return within(path, tree) })
}

func (a *auditor) checkHostMounts(service types.ServiceConfig) {
	name := service.Name
	if service.UseAPISocket {
		a.Add(rule.DockerSocket, a.Model.Place(name, "use_api_socket"), name+" is given the Docker socket, which is root on the host",
			a.OrAccept("Remove use_api_socket", name, rule.DockerSocket))
	}
	for _, m := range a.mounts[name] {
		switch {
		case m.is(reachesEngine):
			what := "the Docker socket"
			if !strings.HasSuffix(m.resolved, ".sock") {
				what = m.String() + ", and with it the Docker socket"
			}
			a.Add(rule.DockerSocket, m.place, name+" mounts "+what+", which is root on the host even when read-only",
				a.OrAccept("Remove the mount", name, rule.DockerSocket))
		case m.is(a.homes.isOrHoldsOne):
			a.Add(rule.HomeMount, m.place, name+" mounts "+m.String()+", which is or holds a whole home directory",
				a.OrAccept("Mount only the directory that it needs", name, rule.HomeMount))
		case m.is(a.homes.isCredentialStore):
			a.Add(rule.CredentialMount, m.place, name+" mounts "+m.String()+", which holds a user's or the host's credentials",
				a.OrAccept("Give the service a credential of its own", name, rule.CredentialMount))
		case !m.readOnly && !slices.Contains(plainDevices, m.resolved) && (m.is(inSystemTree) || overlap(m.resolved, "/var/lib/docker")):
			a.Add(rule.HostAccess, m.place, name+" can write to "+m.String()+", which is part of the host's system",
				a.OrAccept("Add `:ro`, or keep the data under /srv", name, rule.HostAccess))
		}
	}
}

// checkBindOwnership reports what install-systemd would do about the bind mounts, or refuse.
func (a *auditor) checkBindOwnership() {
	dirs, shared := bindmount.Managed(a.Model.Project)
	for _, f := range shared {
		a.includeAt(f, a.Model.Place(f.Service, "volumes"))
	}
	remapped := a.checkUserRemapping(dirs)
	for _, dir := range dirs {
		a.managed[dir.Path] = true
		if remapped[dir.Service] {
			continue
		}
		_, findings := dir.Inspect()
		if a.Installing && !findings.Blocks() {
			continue // What the installer is about to mend needs no warning.
		}
		for _, f := range findings {
			place := a.Model.Place(dir.Service, "volumes")
			if i := slices.IndexFunc(a.mounts[dir.Service], func(m hostMount) bool { return m.source == dir.Path }); i >= 0 {
				place = a.mounts[dir.Service][i].place
			}
			a.includeAt(f, place)
		}
	}
}

func (a *auditor) includeAt(f finding.Finding, place rule.Place) {
	f.File, f.Line = place.File, place.Line
	a.Include(f)
}
