package observe

import (
	"context"
	"encoding/hex"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"switchgate/internal/gate/policy"
	"switchgate/internal/system/docker"
	"switchgate/internal/system/hostnet"
	"switchgate/internal/system/run"
	"switchgate/internal/system/systemd"
	"switchgate/nft"
	"switchgate/ufw"
)

// Neighbours is whatever else on the host has the ports, subnets or interface names that a gate is about to take.
type Neighbours struct {
	Routes        []hostnet.Route
	LinkKinds     map[string]string // by name, for each interface that exists
	SSH           []policy.Binding  // as sshd is configured
	Listeners     []Listener
	DockerRunning bool
	// Published is read only if Docker holds one of the ports.
	Published Answer[[]docker.Published]
}

// Listener is a socket, and the program that has it.
type Listener struct {
	policy.Binding
	Owner string
}

// publishedPatience is short, since this question comes before a closing.
const publishedPatience = time.Second

// Neighbours looks for the ports and bridges of gate.
func (o *Observer) Neighbours(ctx context.Context, gate policy.Gate) (Neighbours, error) {
	seen := Neighbours{LinkKinds: map[string]string{}, SSH: hostnet.ConfiguredSSH(hostnet.SSHConfig), DockerRunning: docker.Running()}
	for _, bridge := range gate.Bridges {
		seen.LinkKinds[bridge.Name] = hostnet.LinkKind(bridge.Name)
	}
	listeners, err := hostnet.ListenersOn(gate.Ports)
	if err != nil {
		return seen, err
	}
	for i, owner := range hostnet.Owners(listeners) {
		seen.Listeners = append(seen.Listeners, Listener{listeners[i].Binding, owner})
	}
	if slices.ContainsFunc(seen.Listeners, func(listener Listener) bool { return hostnet.IsDocker(listener.Owner) }) {
		seen.Published = o.Published(ctx, publishedPatience)
	}
	seen.Routes, err = hostnet.Routes()
	return seen, err
}

// Platform is what a first gate is built on.
type Platform struct {
	LegacyIptables, Firewalld, DockerSnap bool
	Filter                                Answer[ufw.Filter]
	SystemdErr                            error
}

// Platform reads it.
func (o *Observer) Platform(ctx context.Context) Platform {
	platform := Platform{DockerSnap: isEnabled("snap.docker.dockerd.service"), Filter: answer(o.filter(ctx)), SystemdErr: o.Systemd.Connect()}
	if path, err := run.Find("iptables-save"); err == nil {
		program, _ := filepath.EvalSymlinks(path)
		platform.LegacyIptables = strings.Contains(program, "legacy")
	}
	platform.Firewalld = exists("/run/firewalld") && o.unitActive(ctx, "firewalld.service").Value
	return platform
}

func isEnabled(unit string) bool {
	links, _ := filepath.Glob(systemd.UnitDir + "/*.wants/" + unit)
	return len(links) > 0
}

// NftablesConfig is the file that nftables.service loads.
const NftablesConfig = "/etc/nftables.conf"

// NftablesService is what that service would do to the host's rules.
type NftablesService struct{ Enabled, Flushes, HasOurTables bool }

// ReadNftablesService reads it.
func ReadNftablesService() NftablesService {
	service := NftablesService{Enabled: isEnabled("nftables.service")}
	config, _ := os.ReadFile(NftablesConfig)
	for line := range strings.Lines(string(config)) {
		fields := strings.Fields(line)
		service.Flushes = service.Flushes || len(fields) >= 2 && fields[0] == "flush" && strings.HasPrefix(fields[1], "ruleset")
		service.HasOurTables = service.HasOurTables || len(fields) >= 3 && fields[0] == "table" && nft.IsOurs(fields[2])
	}
	return service
}

// SwitchyardScripts is what Switchyard's own installers have left on the host.
type SwitchyardScripts struct {
	Left        []string
	StartsStack bool
}

// SwitchyardScripts finds nothing unless the policy has Switchyard's keys.
func (o *Observer) SwitchyardScripts(wanted policy.Policy) (scripts SwitchyardScripts) {
	if !slices.ContainsFunc(wanted.Ports, func(port policy.Port) bool { return port.DenyHost }) {
		return scripts
	}
	if table, _ := o.Kernel.Read("switchyard_web_gate"); table != nil {
		scripts.Left = append(scripts.Left, "nft table inet switchyard_web_gate")
	}
	for _, name := range []string{"switchyard-web-gate.service", "docker.service.d/50-switchyard-web-gate.conf"} {
		if exists(filepath.Join(systemd.UnitDir, name)) {
			scripts.Left = append(scripts.Left, name)
		}
	}
	rules, _ := os.ReadFile("/etc/ufw/user.rules")
	for _, comment := range []string{"switchyard-web-gate", "switchyard-model-gate"} {
		if strings.Contains(string(rules), "comment="+hex.EncodeToString([]byte(comment))+"\n") {
			scripts.Left = append(scripts.Left, "the UFW rule "+comment)
		}
	}
	scripts.StartsStack = isEnabled("switchyard.service")
	return scripts
}

// LostSubnets lists the policy's subnets that have no bridge now, and that something else has taken meanwhile.
// inUse is what the stack's own containers have.
func LostSubnets(current policy.Policy, inUse policy.Gate) ([]netip.Prefix, error) {
	routes := sync.OnceValues(hostnet.Routes)
	var lost []netip.Prefix
	for _, network := range current.Networks {
		if hostnet.LinkKind(network.Bridge) != "" {
			continue
		}
		all, err := routes()
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(all, func(route hostnet.Route) bool {
			isOwn := func(bridge policy.Bridge) bool { return bridge.Name == route.Interface }
			return route.Prefix.Overlaps(network.Subnet) && route.Interface != network.Bridge && !slices.ContainsFunc(inUse.Bridges, isOwn)
		}) {
			lost = append(lost, network.Subnet)
		}
	}
	return lost, nil
}
