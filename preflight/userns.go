package preflight

import (
	"slices"

	"switchgate/internal/output/rule"
	"switchgate/internal/pipeline/load/compose"
	"switchgate/internal/release/bindmount"
	"switchgate/internal/system/docker"
)

// checkUserRemapping refuses, and returns, each service whose files we would give to a user who has another ID on the host.
func (a *auditor) checkUserRemapping(dirs []bindmount.Dir) map[string]bool {
	if !docker.RemapsUsers() {
		return nil
	}
	refused := map[string]bool{}
	for name, service := range a.Model.Services() {
		hasDir := slices.ContainsFunc(dirs, func(dir bindmount.Dir) bool { return dir.Service == name })
		hasConfig := a.Role(name) == compose.RoleFront || a.Role(name) == compose.RoleEgressProxy
		if service.UserNSMode != "host" && (hasDir || hasConfig) {
			refused[name] = true
			a.Add(rule.UsernsRemap, a.Model.Place(name), "Docker has userns-remap, so switchgate cannot give "+name+" its files",
				"Keep its data in a named volume, or run the stack with plain Compose behind the gate. Do not change the owner of its files.")
		}
	}
	return refused
}
