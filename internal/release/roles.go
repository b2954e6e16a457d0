package release

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"switchgate/internal/gate/policy"
	"switchgate/internal/output/rule"
	"switchgate/internal/pipeline/load/compose"
	"switchgate/internal/release/bindmount"
	"switchgate/templates"
)

const (
	agentMount = "/usr/local/bin/switchgate-agent"
	squidUser  = "13:13" // Debian's and Ubuntu's `proxy`; Squid started as root cannot open the container's log
)

// applyRole adds to a service what its x-switchgate asks for.
func (s Source) applyRole(service *Service, config *types.ServiceConfig) error {
	extension := s.Model.Extensions[service.Name]
	service.AgentBinary = extension.AgentBinary
	if service.AgentBinary {
		mountReadOnly(config, templates.AgentProgram, agentMount)
	}
	switch extension.Role {
	case compose.RoleFront:
		if len(s.HopToken) > templates.MaxTokenBytes {
			return rule.HopToken.Refuse(fmt.Sprintf("the hop token is longer than the %d bytes that nginx can compare", templates.MaxTokenBytes),
				"Use a shorter one, such as the output of `openssl rand -hex 32`.")
		}
		service.Front = &templates.Front{
			Ports: s.containerPorts(service.Name), Token: s.HopToken, Upstream: extension.Front.Upstream,
			MaxBodyBytes: extension.Front.MaxBodyBytes, RatePerSecond: extension.Front.RatePerSecond,
		}
		config.Tmpfs = append(config.Tmpfs, templates.ScratchMount+":mode=1777")
		s.mountConfiguration(service, config, "nginx", "-e", "stderr", "-c", templates.ConfigMount+"/"+nginxFile)
	case compose.RoleEgressProxy:
		service.EgressProxy = &templates.EgressProxy{Domains: extension.Egress, Clients: s.containedSubnets(*config)}
		if config.User == "" {
			config.User = squidUser
		}
		s.pinResolvers(config)
		s.mountConfiguration(service, config, "squid", "-N", "-f", templates.ConfigMount+"/"+squidFile)
	case compose.RoleAgent:
		s.pointAtProxy(config)
	}
	return nil
}

// mountConfiguration mounts a directory, not the file, so that the container sees the file when it is replaced.
func (s Source) mountConfiguration(service *Service, config *types.ServiceConfig, command ...string) {
	service.Owner, _ = bindmount.ParseUser(config.User)
	mountReadOnly(config, configDir(s.Store, service.Name), templates.ConfigMount)
	if config.Command == nil && config.Entrypoint == nil {
		config.Entrypoint, config.Command = command[:1], command[1:]
	}
}

func mountReadOnly(config *types.ServiceConfig, source, target string) {
	config.Volumes = append(config.Volumes, types.ServiceVolumeConfig{Type: types.VolumeTypeBind, Source: source, Target: target, ReadOnly: true, Bind: &types.ServiceVolumeBind{CreateHostPath: false}})
}

func (s Source) containerPorts(service string) []uint16 {
	var ports []uint16
	for _, port := range s.Policy.Ports {
		if port.Service == service && port.Protocol == policy.TCP {
			for offset := range port.Host.Last - port.Host.First + 1 {
				ports = append(ports, port.Target+offset)
			}
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}

func (s Source) containedSubnets(config types.ServiceConfig) []netip.Prefix {
	var subnets []netip.Prefix
	for _, network := range s.Policy.Networks {
		if _, attached := config.Networks[network.Name]; attached && network.Contained {
			subnets = append(subnets, network.Subnet)
		}
	}
	return subnets
}

// pinResolvers makes the proxy ask the very servers that the gate lets it reach.
func (s Source) pinResolvers(config *types.ServiceConfig) {
	for _, proxy := range s.Policy.Proxies {
		if proxy.Service == config.Name && len(config.DNS) == 0 {
			for _, resolver := range proxy.Resolvers {
				config.DNS = append(config.DNS, resolver.String())
			}
		}
	}
}

// pointAtProxy tells an agent where its way out is, unless the user has.
func (s Source) pointAtProxy(config *types.ServiceConfig) {
	for key := range config.Environment {
		if strings.EqualFold(key, "http_proxy") || strings.EqualFold(key, "https_proxy") {
			return
		}
	}
	for _, proxy := range s.Policy.Proxies {
		if !slices.ContainsFunc(s.containedSubnets(s.Model.Project.Services[proxy.Service]), func(subnet netip.Prefix) bool {
			return slices.Contains(s.containedSubnets(*config), subnet)
		}) {
			continue
		}
		url := fmt.Sprintf("http://%s:%d", proxy.Service, templates.ProxyPort)
		settings := types.MappingWithEquals{"HTTP_PROXY": &url, "HTTPS_PROXY": &url, "http_proxy": &url, "https_proxy": &url}
		config.Environment = settings.OverrideBy(config.Environment)
		return
	}
}
