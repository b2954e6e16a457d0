package release

import (
	"maps"
	"slices"

	"github.com/compose-spec/compose-go/v2/types"

	"switchgate/internal/gate/policy"
	"switchgate/internal/pipeline/load/compose"
	"switchgate/internal/release/bindmount"
	"switchgate/internal/state"
	"switchgate/internal/system/docker"
)

// Source is everything that a release is made from.
type Source struct {
	Store     state.Store
	Model     *compose.Model
	Policy    policy.Policy // assigned
	ImageIDs  map[string]string
	HopToken  string
	PublicURL string
	AgentID   string // changes with the switchgate-agent binary
}

// Build returns the release and its Compose file. The user's own files are never changed.
func (s Source) Build() (*Release, []byte, error) {
	release := &Release{Stack: s.Policy.Stack, PublicURL: s.PublicURL, Uses: s.Policy.Gate().Closed(), Sources: bindmount.Sources(s.Model.Project)}
	release.Dirs, _ = bindmount.Managed(s.Model.Project) // the check has reported what it found
	project := s.Model.Project.WithoutUnnecessaryResources()
	for _, network := range s.Policy.Networks {
		release.Networks = append(release.Networks, pinNetwork(project, network))
	}
	for _, key := range project.NetworkNames() {
		if network := project.Networks[key]; network.External {
			release.Borrowed = append(release.Borrowed, network.Name)
		}
	}
	for _, name := range project.ServiceNames() {
		config := project.Services[name]
		service := Service{Name: name, Replicas: config.GetScale(), Image: pinnedImage(release.Stack, imageName(project, config), s.ImageIDs[name])}
		config.Image, config.Build, config.PullPolicy, config.Profiles = service.Image.Tag, nil, types.PullPolicyNever, nil
		maps.DeleteFunc(config.Environment, func(_ string, value *string) bool { return value == nil })
		maps.DeleteFunc(config.DependsOn, func(other string, _ types.ServiceDependency) bool { return project.Services[other].Name == "" })
		if err := s.applyRole(&service, &config); err != nil {
			return nil, nil, err
		}
		for _, key := range slices.Sorted(maps.Keys(config.Networks)) {
			service.Networks = append(service.Networks, project.Networks[key].Name)
		}
		service.Hash = s.hash(project, config, service)
		config.Labels = config.Labels.Add(hashLabel, service.Hash)
		project.Services[name] = config
		release.Services = append(release.Services, service)
	}
	release.Env = contentVariables(project)
	model, err := render(project)
	release.Model = state.DigestOf(model)
	return release, model, err
}

// pinNetwork writes the gate's bridge and addresses into the model.
func pinNetwork(project *types.Project, network policy.Network) Network {
	config := project.Networks[network.Name]
	config.DriverOpts = maps.Clone(config.DriverOpts)
	if config.DriverOpts == nil {
		config.DriverOpts = types.Options{}
	}
	config.DriverOpts[docker.BridgeNameOption] = network.Bridge
	stated := slices.IndexFunc(config.Ipam.Config, func(pool *types.IPAMPool) bool { return pool.Subnet == network.Subnet.String() })
	if stated < 0 {
		stated, config.Ipam.Config = 0, append([]*types.IPAMPool{{Subnet: network.Subnet.String()}}, config.Ipam.Config...)
	}
	config.Ipam.Config[stated].Gateway = network.Gateway.String()
	if network.Pool.IsValid() {
		config.Ipam.Config[stated].IPRange = network.Pool.String()
	}
	hash := string(state.DigestOf(state.Encode(config)))
	config.Labels = config.Labels.Add(networkHashLabel, hash)
	project.Networks[network.Name] = config
	for _, member := range network.Members {
		attachments := project.Services[member.Service].Networks
		if attachments[network.Name] == nil {
			attachments[network.Name] = &types.ServiceNetworkConfig{}
		}
		attachments[network.Name].Ipv4Address = member.Address.String()
	}
	return Network{
		Name: config.Name, Hash: hash, Subnet: network.Subnet, Gateway: network.Gateway, Pool: network.Pool,
		Internal: network.Internal, IPv6: config.EnableIPv6 != nil && *config.EnableIPv6, Options: config.DriverOpts,
	}
}

// hash takes in what Compose's own hash misses: the content of secrets and configs, and the agent binary.
func (s Source) hash(project *types.Project, config types.ServiceConfig, service Service) string {
	var content []string
	for _, secret := range config.Secrets {
		definition := project.Secrets[secret.Source]
		content = append(content, definition.File, project.Environment[definition.Environment])
	}
	for _, file := range config.Configs {
		definition := project.Configs[file.Source]
		content = append(content, definition.File, definition.Content, project.Environment[definition.Environment])
	}
	if service.AgentBinary {
		content = append(content, s.AgentID)
	}
	return string(state.DigestOf(append(state.Encode(config), state.Encode(content)...)))
}

func contentVariables(project *types.Project) []string {
	var keys, env []string
	for _, secret := range project.Secrets {
		keys = append(keys, secret.Environment)
	}
	for _, config := range project.Configs {
		keys = append(keys, config.Environment)
	}
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		if value, set := project.Environment[key]; set {
			env = append(env, key+"="+value)
		}
	}
	return env
}
