package compose

import (
	"maps"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"switchgate/internal/output/rule"
)

// checkConsistency reports all that Compose refuses in a well-formed model.
// compose-go stops at one problem, and its search for cycles takes exponential time.
func (l *loader) checkConsistency(m *Model) {
	containers := map[string]string{}
	for name, service := range m.Services() {
		report := func(attribute, predicate, fix string) {
			l.Add(rule.ComposeModel, m.Place(name, attribute), rule.Name(name)+" "+predicate, fix)
		}
		if service.Image == "" && service.Build == nil && service.Provider == nil {
			report("image", "has neither an image nor a build", "Add one. If this entry only adds to a service of another file, correct its name.")
		}
		if service.NetworkMode != "" && len(service.Networks) > 0 {
			report("network_mode", "has both network_mode and networks", "Remove one of them.")
		}
		if check := service.HealthCheck; check != nil && len(check.Test) > 0 && !slices.Contains([]string{"CMD", "CMD-SHELL", "NONE"}, check.Test[0]) {
			report("healthcheck", "has a health check that does not start with CMD, CMD-SHELL or NONE", "Put CMD first, or write the test as one string.")
		}
		if other := containers[service.ContainerName]; service.ContainerName != "" && (other != "" || service.GetScale() > 1) {
			report("container_name", "gives one container_name to more than one container", "Remove container_name, or make it unique.")
		}
		containers[service.ContainerName] = name
		if len(service.PreStart) > 0 {
			report("pre_start", "has pre_start containers, which switchgate cannot check or gate", "Use a one-shot service and depends_on instead.")
		}
		for _, attribute := range contradictedByDeploy(service) {
			report(attribute, "sets "+attribute+" to a negative value, or to another than under deploy", "Keep one of the two.")
		}
		for _, attribute := range undefinedReferences(m.Project, service) {
			report(attribute, "names something under "+attribute+" that the stack does not define", "Define it under the top-level `"+attribute+":`, or correct the name.")
		}
		for _, attribute := range listsWithRepeats(service) {
			report(attribute, "has the same entry twice under "+attribute, "Keep one. Compose adds an override file's entries to the others.")
		}
		if usesUnknownHome(service) {
			report("volumes", "has a path under ~, and you have no home directory in /etc/passwd", "Write the path in full.")
		}
	}
	for name := range m.Project.Jobs {
		l.Add(rule.ComposeModel, m.PlaceOf("jobs", name), "the stack has jobs, which switchgate cannot check or gate", "Use a service instead.")
	}
	l.checkDependencies(m)
}

func contradictedByDeploy(service types.ServiceConfig) []string {
	var attributes []string
	note := func(attribute string, differs bool) {
		if differs {
			attributes = append(attributes, attribute)
		}
	}
	deploy := service.Deploy
	note("scale", service.GetScale() < 0 || deploy != nil && deploy.Replicas != nil && *deploy.Replicas != service.GetScale())
	if deploy == nil {
		return attributes
	}
	if limits := deploy.Resources.Limits; limits != nil {
		note("cpus", service.CPUS != 0 && service.CPUS != limits.NanoCPUs.Value())
		note("mem_limit", service.MemLimit != 0 && service.MemLimit != limits.MemoryBytes)
		note("pids_limit", service.PidsLimit != 0 && service.PidsLimit != limits.Pids)
	}
	if reserved := deploy.Resources.Reservations; reserved != nil {
		note("mem_reservation", service.MemReservation != 0 && service.MemReservation != reserved.MemoryBytes)
	}
	return attributes
}

func undefinedReferences(project *types.Project, service types.ServiceConfig) []string {
	var attributes []string
	note := func(attribute string, defined bool) {
		if !defined {
			attributes = append(attributes, attribute)
		}
	}
	for name := range service.Networks {
		note("networks", has(project.Networks, name))
	}
	for _, volume := range service.Volumes {
		note("volumes", volume.Type != types.VolumeTypeVolume || volume.Source == "" || has(project.Volumes, volume.Source))
	}
	for _, secret := range service.Secrets {
		note("secrets", has(project.Secrets, secret.Source))
	}
	if service.Build != nil {
		for _, secret := range service.Build.Secrets {
			note("secrets", has(project.Secrets, secret.Source))
		}
	}
	for _, config := range service.Configs {
		note("configs", has(project.Configs, config.Source))
	}
	for name := range service.Models {
		note("models", has(project.Models, name))
	}
	return slices.Compact(attributes)
}

// listsWithRepeats covers the lists in which Compose refuses a repeat. It drops those in other lists by itself.
func listsWithRepeats(service types.ServiceConfig) []string {
	var attributes []string
	note := func(attribute string, list []string) {
		if len(slices.Compact(slices.Sorted(slices.Values(list)))) < len(list) {
			attributes = append(attributes, attribute)
		}
	}
	note("device_cgroup_rules", service.DeviceCgroupRules)
	note("external_links", service.ExternalLinks)
	note("group_add", service.GroupAdd)
	note("security_opt", service.SecurityOpt)
	note("volumes_from", service.VolumesFrom)
	return attributes
}

func has[M ~map[string]V, V any](definitions M, name string) bool {
	_, ok := definitions[name]
	return ok
}

func usesUnknownHome(service types.ServiceConfig) bool {
	return slices.ContainsFunc(service.Volumes, func(v types.ServiceVolumeConfig) bool { return strings.HasPrefix(v.Source, noHome) })
}

// checkDependencies also drops each optional dependency on an inactive service, as Compose does.
func (l *loader) checkDependencies(m *Model) {
	const visiting, visited = 1, 2
	state := map[string]int{}
	var visit func(name string)
	visit = func(name string) {
		state[name] = visiting
		dependencies := m.Project.Services[name].DependsOn
		for _, other := range slices.Sorted(maps.Keys(dependencies)) {
			switch active := has(m.Project.Services, other); {
			case !active && !dependencies[other].Required && has(m.Project.DisabledServices, other):
				delete(dependencies, other)
			case !active:
				l.Add(rule.ComposeModel, m.Place(name, "depends_on"), rule.Name(name)+" depends on a service that is not defined, or whose profile is off",
					"Correct the name, or add the profile to COMPOSE_PROFILES in the env file.")
			case state[other] == visiting:
				l.Add(rule.ComposeModel, m.Place(name, "depends_on"), rule.Name(name)+" and "+rule.Name(other)+" depend on each other", "Remove one dependency of the cycle.")
			case state[other] != visited:
				visit(other)
			}
		}
		state[name] = visited
	}
	for name := range m.Services() {
		if state[name] != visited {
			visit(name)
		}
	}
}
