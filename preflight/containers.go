package preflight

import (
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
	"github.com/distribution/reference"

	"switchgate/internal/output/rule"
	"switchgate/internal/pipeline/load/compose"
)

// rootCapabilities let a container leave its confinement. With NET_ADMIN it can take a sibling's pinned address.
var rootCapabilities = []string{"ALL", "SYS_ADMIN", "SYS_MODULE", "SYS_RAWIO", "DAC_READ_SEARCH", "NET_ADMIN"}

// loosening is an attribute that widens a container's reach.
type loosening struct{ attribute, predicate string }

func loosenings(service types.ServiceConfig) []loosening {
	var all []loosening
	for _, namespace := range [][2]string{
		{"pid", service.Pid}, {"ipc", service.Ipc}, {"uts", service.Uts}, {"cgroup", service.Cgroup}, {"userns_mode", service.UserNSMode},
	} {
		if namespace[1] == "host" {
			all = append(all, loosening{namespace[0], "shares a namespace with the host (" + namespace[0] + ")"})
		}
	}
	for _, capability := range service.CapAdd {
		if name := strings.TrimPrefix(strings.ToUpper(capability), "CAP_"); slices.Contains(rootCapabilities, name) {
			all = append(all, loosening{"cap_add", "adds the capability " + name})
		}
	}
	if slices.ContainsFunc(service.SecurityOpt, func(option string) bool {
		return strings.HasSuffix(option, "unconfined") || option == "label:disable" || option == "label=disable"
	}) {
		all = append(all, loosening{"security_opt", "turns off part of Docker's confinement"})
	}
	return all
}

func (a *auditor) checkPrivileges(service types.ServiceConfig) {
	name := service.Name
	privileged := func(attribute, predicate string) {
		a.Add(rule.Privileged, a.Model.Place(name, attribute), name+" "+predicate+", which is root on the host",
			a.OrAccept("Add only the capabilities and devices that it needs", name, rule.Privileged))
	}
	isPrivileged := func(hook types.ServiceHook) bool { return hook.Privileged }
	switch {
	case service.Privileged:
		privileged("privileged", "is privileged")
	case slices.ContainsFunc(service.PostStart, isPrivileged):
		privileged("post_start", "has a privileged hook")
	case slices.ContainsFunc(service.PreStop, isPrivileged):
		privileged("pre_stop", "has a privileged hook")
	case service.Provider != nil:
		privileged("provider", "runs a provider program outside any container")
	}
	if a.Role(name) == compose.RoleAgent {
		return // checkAgent refuses all of these
	}
	for _, l := range loosenings(service) {
		a.Add(rule.HostAccess, a.Model.Place(name, l.attribute), name+" "+l.predicate, a.OrAccept("Remove it", name, rule.HostAccess))
	}
}

func (a *auditor) checkImage(service types.ServiceConfig) {
	if service.Image == "" || service.Build != nil {
		return
	}
	place := a.Model.Place(service.Name, "image")
	image, err := reference.ParseAnyReference(service.Image)
	if err != nil {
		a.Add(rule.ImageName, place, "the image of "+service.Name+" is not a valid reference", "Write it as name:tag, and check the variables in it.")
		return
	}
	if _, pinned := image.(reference.Digested); pinned {
		return
	}
	// No registry moves a tag named local.
	if tagged, ok := image.(reference.Tagged); !ok || tagged.Tag() != "local" && floats(tagged.Tag()) {
		a.Add(rule.FloatingImage, place, "the image of "+service.Name+" has no version, so any pull may change it", "Pin a version tag or a digest.")
	}
}

func floats(tag string) bool {
	return strings.Contains(tag, "latest") || !strings.ContainsAny(tag, "0123456789")
}

// missingHardening lists the attributes that a container for untrusted code should have, and service lacks.
func missingHardening(service types.ServiceConfig) []string {
	limits := &types.Resource{}
	if service.Deploy != nil && service.Deploy.Resources.Limits != nil {
		limits = service.Deploy.Resources.Limits
	}
	var missing []string
	need := func(attribute string, present bool) {
		if !present {
			missing = append(missing, "`"+attribute+"`")
		}
	}
	need("read_only: true", service.ReadOnly)
	need("cap_drop: [ALL]", slices.ContainsFunc(service.CapDrop, func(name string) bool { return strings.EqualFold(name, "ALL") }))
	need("security_opt: [no-new-privileges:true]", slices.ContainsFunc(service.SecurityOpt, func(option string) bool {
		value, named := strings.CutPrefix(option, "no-new-privileges")
		return named && (value == "" || value[1:] == "true")
	}))
	need("pids_limit", service.PidsLimit > 0 || limits.Pids > 0)
	need("mem_limit", service.MemLimit > 0 || limits.MemoryBytes > 0)
	need("cpus", service.CPUS > 0 || service.CPUQuota > 0 || limits.NanoCPUs > 0)
	return missing
}
