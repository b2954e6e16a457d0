// Package bindmount gives a non-root service its writable host directories, one directory at a time.
package bindmount

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"switchgate/internal/output/finding"
	"switchgate/internal/output/printable"
	"switchgate/internal/output/rule"
	"switchgate/internal/system/safefile"
)

// Dir is a host directory that a service must own.
type Dir struct {
	Service string         `json:"service"`
	Path    string         `json:"path"`
	Owner   safefile.Owner `json:"owner"`
}

// Managed lists the writable binds of services that run as a numeric user other than root.
func Managed(project *types.Project) ([]Dir, finding.List) {
	var dirs []Dir
	var findings finding.List
	claimed := map[string]Dir{}
	for _, name := range project.ServiceNames() {
		service := project.Services[name]
		owner, numeric := ParseUser(service.User)
		if !numeric || owner.UID == 0 {
			continue
		}
		for _, volume := range service.Volumes {
			if volume.Type != types.VolumeTypeBind || volume.ReadOnly {
				continue
			}
			dir := Dir{Service: name, Path: filepath.Clean(volume.Source), Owner: owner}
			first, shared := claimed[dir.Path]
			if !shared {
				claimed[dir.Path] = dir
				dirs = append(dirs, dir)
			} else if first.Owner.UID != owner.UID {
				findings = append(findings, dir.problem(rule.BindShared,
					fmt.Sprintf("is also written by %s, which runs as %s", first.Service, first.Owner),
					"Run both services as one user, or mount it read-only in one of them."))
			}
		}
	}
	return dirs, findings
}

// ParseUser reads a Compose `user:` of the form UID or UID:GID. With no numeric group, GID is the UID.
func ParseUser(user string) (owner safefile.Owner, numeric bool) {
	userPart, groupPart, _ := strings.Cut(user, ":")
	uid, err := strconv.ParseUint(userPart, 10, 31)
	if err != nil {
		return safefile.Owner{}, false
	}
	gid, err := strconv.ParseUint(groupPart, 10, 31)
	if err != nil {
		gid = uid
	}
	return safefile.Owner{UID: int(uid), GID: int(gid)}, true
}

func (d Dir) problem(broken *rule.Rule, what, fix string) finding.Finding {
	return broken.At(rule.Place{Service: d.Service}, fmt.Sprintf("%s, a writable bind mount of %s, %s", printable.Path(d.Path), d.Service, what), fix)
}
