package release

import (
	"maps"
	"path"
	"slices"

	"github.com/compose-spec/compose-go/v2/types"

	"switchgate/internal/gate/policy"
	"switchgate/internal/pipeline/load/compose"
	"switchgate/internal/release/bindmount"
	"switchgate/internal/state"
	"switchgate/internal/system/docker"
	"switchgate/templates"
)

// Source is everything that a release is made from.
type Source struct {
	Store     state.Store
	Model     *compose.Model
	Policy    policy.Policy           // assigned
	Images    map[string]docker.Image // by name
	HopToken  string
	PublicURL string
	AgentID   string // changes with the switchgate-agent binary
}

// Build returns the release and its Compose file. The user's own files are never changed.
func (s Source) Build() (*Release, []byte, error) {
	release := &Release{Stack: s.Policy.Stack, PublicURL: s.PublicURL, Uses: s.Policy.Gate().Closed()}
	release.Dirs, _ = bindmount.Managed(s.Model.Project) // the check has reported what it found
	project := s.Model.Project.WithoutUnnecessaryResources()
	originals, err := copyFiles(project, s.Store, release)
	if err != nil {
		return nil, nil, err
	}
	release.Sources = slices.DeleteFunc(bindmount.Sources(s.Model.Project), func(source bindmount.Source) bool { return slices.Contains(originals, source.Path) })
	for _, network := range s.Policy.Networks {
		release.Networks = append(release.Networks, pinNetwork(project, network))
	}
	for _, key := range project.NetworkNames() {
		if network := project.Networks[key]; network.External {
			release.Borrowed = append(release.Borrowed, network.Name)
		}
	}
	for _, name := range project.ServiceNames() {
		service, err := s.buildService(project, name)
		if err != nil {
			return nil, nil, err
		}
		release.Services = append(release.Services, service)
	}
	release.Env = contentVariables(project)
	release.model, err = render(project)
	release.Model = state.DigestOf(release.model)
	return release, release.model, err
}

// buildService rewrites the service in project as it is deployed.
func (s Source) buildService(project *types.Project, name string) (Service, error) {
	config := project.Services[name]
	service := Service{Name: name, Written: Written(s.Model.Project, name), Provider: config.Provider != nil}
	config.Profiles = nil
	maps.DeleteFunc(config.Environment, func(_ string, value *string) bool { return value == nil })
	maps.DeleteFunc(config.DependsOn, func(other string, _ types.ServiceDependency) bool { return project.Services[other].Name == "" })
	if service.Provider {
		project.Services[name] = config
		return service, nil
	}
	service.Replicas, service.Image = config.GetScale(), s.image(ImageName(s.Model.Project, config))
	config.Image, config.Build, config.PullPolicy = service.Image.Name, nil, types.PullPolicyNever
	for i := range config.Volumes {
		s.pinVolume(&service, &config.Volumes[i])
	}
	if err := s.applyRole(&service, &config); err != nil {
		return service, err
	}
	latch(&config, s.Policy.Stack)
	for _, key := range slices.Sorted(maps.Keys(config.Networks)) {
		service.Networks = append(service.Networks, project.Networks[key].Name)
	}
	service.Hash = s.hash(project, config, service)
	config.Labels = config.Labels.Add(hashLabel, service.Hash).Add(imageLabel, service.Image.Name)
	project.Services[name] = config
	return service, nil
}

func (s Source) image(name string) Image { return imageOf(s.Policy.Stack, name, s.Images[name].ID) }

func (s Source) pinVolume(service *Service, volume *types.ServiceVolumeConfig) {
	switch volume.Type {
	case types.VolumeTypeImage:
		image := s.image(mountedImageName(s.Model.Project, *volume))
		service.Mounted, volume.Source = append(service.Mounted, image), image.Tag
	case types.VolumeTypeBind:
		forbidCreation(volume)
	}
}

// latch keeps Docker's restart policy from starting the service at a boot, out of order and before its disks are checked.
func latch(config *types.ServiceConfig, stack string) {
	if (config.Restart == "" || config.Restart == types.RestartPolicyNo) && (config.Deploy == nil || config.Deploy.RestartPolicy == nil) {
		return
	}
	// A mount point under /dev leaves no trace in the container's files, unless that is the host's /dev.
	target := "/dev/.switchgate"
	if slices.ContainsFunc(config.Volumes, func(volume types.ServiceVolumeConfig) bool { return path.Clean(volume.Target) == "/dev" }) {
		target = "/.switchgate"
	}
	mountReadOnly(config, templates.LatchDir(stack), target)
}

// Written returns a fingerprint of a service as the user's files have it, apart from where its image comes from.
func Written(project *types.Project, name string) state.Digest {
	config := project.Services[name]
	config.Image, config.Build, config.PullPolicy, config.Extensions = "", nil, "", nil
	var volumes []string
	for _, volume := range config.Volumes {
		volumes = append(volumes, project.Volumes[volume.Source].Name)
	}
	return state.DigestOf(append(state.Encode(config), state.Encode(volumes)...))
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
	chosen := stated < 0
	if chosen {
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
		Internal: network.Internal, IPv6: config.EnableIPv6 != nil && *config.EnableIPv6, Options: config.DriverOpts, Chosen: chosen,
	}
}

// hash takes in what Compose's own hash misses: the content of secrets and configs, and the agent binary.
// It has the image's name and not its ID, so that it still fits a container which an auto-updater has replaced.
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
