package release

import (
	"bytes"
	"context"
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"switchgate/internal/gate/policy"
	"switchgate/internal/state"
	"switchgate/internal/system/docker"
	"switchgate/internal/system/safefile"
)

const (
	nginxFile = "nginx.conf"
	squidFile = "squid.conf"
)

func configsDir(store state.Store) string { return filepath.Join(store.Dir(), state.ConfigsFolder) }

func configDir(store state.Store, service string) string {
	return filepath.Join(configsDir(store), service)
}

// Config is a file that we render for a service, which reads it again on SIGHUP.
type Config struct {
	Service string
	path    string
	content []byte
	owner   safefile.Owner
}

// Configs renders the release's nginx and Squid configuration. A front admits whom the gate admits.
func (r *Release) Configs(store state.Store, gate policy.Gate) ([]Config, error) {
	var configs []Config
	for _, service := range r.Services {
		config, err := Config{Service: service.Name, owner: service.Owner}, error(nil)
		switch dir := configDir(store, service.Name); {
		case service.Front != nil:
			config.path = filepath.Join(dir, nginxFile)
			config.content, err = service.Front.Render(PeersOf(service.Name, gate))
		case service.EgressProxy != nil:
			config.path = filepath.Join(dir, squidFile)
			config.content, err = service.EgressProxy.Render()
		default:
			continue
		}
		if err != nil {
			return nil, err
		}
		configs = append(configs, config)
	}
	return configs, nil
}

// PeersOf lists the sources that a front admits.
func PeersOf(service string, gate policy.Gate) []netip.Prefix {
	var peers []netip.Prefix
	for _, port := range gate.Ports {
		if port.Service == service && port.Protocol == policy.TCP {
			for _, source := range port.Allow {
				peers = append(peers, source.Prefix)
			}
		}
	}
	slices.SortFunc(peers, netip.Prefix.Compare)
	return slices.Compact(peers)
}

// InstalledConfigs holds the files that a stack's services read now, by path.
type InstalledConfigs map[string]installedConfig

type installedConfig struct {
	content []byte
	uid     int
}

// ReadConfigs reads the stack's rendered files.
func ReadConfigs(store state.Store) InstalledConfigs {
	installed := InstalledConfigs{}
	paths, _ := filepath.Glob(filepath.Join(configsDir(store), "*", "*.conf"))
	for _, path := range paths {
		var stat syscall.Stat_t
		if content, err := os.ReadFile(path); err == nil && syscall.Stat(path, &stat) == nil {
			installed[path] = installedConfig{content, int(stat.Uid)}
		}
	}
	return installed
}

// Has reports whether the file already has the content and the owner of c.
func (i InstalledConfigs) Has(c Config) bool {
	file, exists := i[c.path]
	return exists && bytes.Equal(file.content, c.content) && file.uid == c.owner.UID
}

// Install writes the file, and has the service's running containers read it.
func (c Config) Install(ctx context.Context, host Host) error {
	// An undo on a full disk must get as far as the signal.
	if !ReadConfigs(host.Store).Has(c) {
		if err := safefile.MakeDirs(filepath.Dir(c.path), 0o755); err != nil {
			return err
		}
		if err := safefile.WriteFrom(c.path, bytes.NewReader(c.content), 0o600, c.owner); err != nil {
			return err
		}
	}
	if !docker.Running() {
		return nil
	}
	containers, err := host.Docker.Containers(ctx, host.Store.Stack)
	for _, container := range containers {
		reads := slices.ContainsFunc(container.Mounts, func(m docker.Mount) bool { return m.Source == filepath.Dir(c.path) })
		// Not `docker kill`, after which Docker takes the container for stopped by hand and never restarts it.
		if reads && container.State.Pid > 1 {
			if killErr := syscall.Kill(container.State.Pid, syscall.SIGHUP); !errors.Is(killErr, syscall.ESRCH) {
				err = errors.Join(err, killErr)
			}
		}
	}
	return err
}

// PruneConfigs removes the configuration of services that r, which may be nil, does not render any for.
func PruneConfigs(store state.Store, r *Release) {
	entries, _ := os.ReadDir(configsDir(store))
	for _, entry := range entries {
		service, _ := r.Service(entry.Name())
		if service.Front == nil && service.EgressProxy == nil {
			_ = os.RemoveAll(configDir(store, entry.Name())) // the next release tries again
		}
	}
}
