package release

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/compose-spec/compose-go/v2/types"

	"switchgate/internal/output/finding"
	"switchgate/internal/output/rule"
	"switchgate/internal/system/docker"
)

// ImageName is what the user calls a service's image.
func ImageName(project *types.Project, service types.ServiceConfig) string {
	if service.Image == "" {
		return project.Name + "-" + service.Name // Compose's name for what it builds
	}
	return service.Image
}

// mountedImageName resolves the source of an image volume, which may name a service.
func mountedImageName(project *types.Project, volume types.ServiceVolumeConfig) string {
	if service, isService := project.Services[volume.Source]; isService {
		return ImageName(project, service)
	}
	return volume.Source
}

// Fetch is the work of getting a project's images.
type Fetch struct {
	// Images has, by name, what is on the host.
	Images map[string]docker.Image

	// project has a service for each image.
	project     *types.Project
	pull, build []string
	// fresh also pulls what is there already, and the bases of builds.
	fresh bool
}

// Services names those whose image is pulled or built.
func (f Fetch) Services() []string { return slices.Concat(f.pull, f.build) }

// PlanFetch decides what `docker compose up --build` would pull and build, and with fresh what it would with `--pull always`.
func (h Host) PlanFetch(ctx context.Context, project *types.Project, fresh bool) (fetch Fetch, err error) {
	fetch = Fetch{project: imagesProject(project), fresh: fresh}
	if fetch.Images, err = h.localImages(ctx, fetch.project); err != nil {
		return fetch, err
	}
	for _, name := range fetch.project.ServiceNames() {
		service := fetch.project.Services[name]
		switch {
		case alwaysBuilt(service):
			fetch.build = append(fetch.build, name)
		case service.Build == nil && builtByAnother(fetch.project, service), service.PullPolicy == types.PullPolicyNever:
		case fresh || pullIsDue(service, fetch.Images[ImageName(project, service)], time.Now()):
			fetch.pull = append(fetch.pull, name)
		}
	}
	return fetch, nil
}

// imagesProject leaves out what has no image, and adds a service for each image that is only mounted.
func imagesProject(whole *types.Project) *types.Project {
	project := whole.WithoutUnnecessaryResources()
	maps.DeleteFunc(project.Services, func(_ string, service types.ServiceConfig) bool { return service.Provider != nil })
	for _, name := range project.ServiceNames() {
		service := project.Services[name]
		service.Profiles, service.DependsOn = nil, nil
		project.Services[name] = service
		for i, volume := range service.Volumes {
			if volume.Type == types.VolumeTypeImage {
				standIn := fmt.Sprintf("%s-volume-%d", name, i+1)
				project.Services[standIn] = types.ServiceConfig{Name: standIn, Image: mountedImageName(whole, volume)}
			}
		}
	}
	return project
}

// alwaysBuilt is false for a service with a build whose pull_policy prefers the registry.
func alwaysBuilt(service types.ServiceConfig) bool {
	return service.Build != nil && (service.Image == "" || slices.Contains([]string{"", types.PullPolicyBuild, types.PullPolicyNever}, service.PullPolicy))
}

func builtByAnother(project *types.Project, service types.ServiceConfig) bool {
	for _, other := range project.Services {
		if other.Build != nil && ImageName(project, other) == service.Image {
			return true
		}
	}
	return false
}

func pullIsDue(service types.ServiceConfig, local docker.Image, now time.Time) bool {
	policy, every, _ := service.GetPullPolicy() // The loader has held it against the schema.
	return local.ID == "" || policy == types.PullPolicyAlways || policy == types.PullPolicyRefresh && now.Sub(local.Metadata.LastTagTime) >= every
}

// Fetch pulls and builds, and updates fetch.Images. The images that the stack runs are set aside first, since their names may move.
func (h Host) Fetch(ctx context.Context, fetch *Fetch) error {
	if len(fetch.Services()) > 0 {
		containers, err := h.Docker.Containers(ctx, h.Store.Stack)
		if err != nil {
			return err
		}
		if err := h.pin(ctx, ImagesOf(h.Store.Stack, containers)...); err != nil {
			return err
		}
		err = h.pullAndBuild(ctx, *fetch)
		h.unpinUnmoved(context.WithoutCancel(ctx), containers)
		if err != nil {
			return err
		}
		if fetch.Images, err = h.localImages(ctx, fetch.project); err != nil {
			return err
		}
	}
	for _, name := range fetch.project.ServiceNames() {
		if fetch.Images[ImageName(fetch.project, fetch.project.Services[name])].ID == "" {
			return rule.ImageMissing.Refuse("the image of "+name+" is not on this host", "Pull or load it, or remove `pull_policy: never`.")
		}
	}
	return nil
}

// unpinUnmoved takes our tag off each image that still has the name which its container runs under.
func (h Host) unpinUnmoved(ctx context.Context, containers []docker.Container) {
	ctx, cancel := docker.WithPatience(ctx, 5*time.Second)
	defer cancel()
	for i, image := range ImagesOf(h.Store.Stack, containers) {
		named, _ := h.Docker.Image(ctx, image.Name)
		if named.ID == image.ID && containers[i].Config.Image == image.Name && !named.NeedsAName() {
			_ = h.Docker.Untag(ctx, image.Tag) // The next release tries again.
		}
	}
}

func (h Host) pullAndBuild(ctx context.Context, fetch Fetch) error {
	canBuild := func(name string) bool { return fetch.project.Services[name].Build != nil }
	if err := h.fetchWith(ctx, fetch.project, slices.DeleteFunc(slices.Clone(fetch.pull), canBuild), "pull"); err != nil {
		return err
	}
	build := fetch.build
	for _, name := range fetch.pull {
		// As in Compose, a service is built if its registry does not have it.
		if canBuild(name) && h.pullOrFail(ctx, fetch.project, name) != nil {
			build = append(build, name)
		}
	}
	if fetch.fresh {
		return h.fetchWith(ctx, fetch.project, build, "build", "--pull")
	}
	return h.fetchWith(ctx, fetch.project, build, "build")
}

// pullOrFail hides the service's build from Compose, which would otherwise pass over a failure.
func (h Host) pullOrFail(ctx context.Context, project *types.Project, name string) error {
	service := project.Services[name]
	alone := &types.Project{Name: project.Name, Services: types.Services{name: {Name: name, Image: service.Image, Platform: service.Platform}}}
	return h.fetchWith(ctx, alone, []string{name}, "pull")
}

func (h Host) fetchWith(ctx context.Context, project *types.Project, services []string, command ...string) error {
	if len(services) == 0 {
		return nil
	}
	project = project.WithoutUnnecessaryResources()
	for name, service := range project.Services {
		service.PullPolicy = types.PullPolicyAlways // What to pull is decided already.
		project.Services[name] = service
	}
	model, err := render(project)
	if err != nil {
		return err
	}
	doing := command[0] + " " + strings.Join(services, ", ")
	h.Progress(doing)
	return h.compose(ctx, invocation{model: model, env: contentVariables(project), doing: doing}, slices.Concat(command, []string{"--"}, services)...)
}

func (h Host) localImages(ctx context.Context, project *types.Project) (map[string]docker.Image, error) {
	images := map[string]docker.Image{}
	for _, service := range project.Services {
		name := ImageName(project, service)
		if _, known := images[name]; known {
			continue
		}
		image, err := h.Docker.Image(ctx, name)
		if err != nil && !errors.Is(err, docker.ErrNotFound) {
			return nil, hideImageName(service.Name, err)
		}
		images[name] = image
	}
	return images, nil
}

// hideImageName keeps an invalid name, which may be any variable's value, out of the error.
func hideImageName(service string, err error) error {
	if _, down := errors.AsType[*finding.NoVerdict](err); down || errors.Is(err, context.Canceled) {
		return err
	}
	return rule.ImageMissing.Refuse("Docker does not accept the image name of "+service, "Correct its `image:`.")
}
