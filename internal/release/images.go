package release

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"switchgate/internal/output/finding"
	"switchgate/internal/output/rule"
	"switchgate/internal/state"
	"switchgate/internal/system/docker"
)

const (
	tagRepository = "switchgate/"
	keeperLabel   = "switchgate.keeps-image-for"
)

func imageName(project *types.Project, service types.ServiceConfig) string {
	if service.Image == "" {
		return project.Name + "-" + service.Name // Compose's name for what it builds
	}
	return service.Image
}

// pinnedImage names an image as switchgate/NAME:STACK.ID, so that `docker ps` still says what it is.
func pinnedImage(stack, name, id string) Image {
	name, _, _ = strings.Cut(name, "@")
	name, _, _ = strings.Cut(path.Base(name), ":")
	short := strings.TrimPrefix(id, "sha256:")
	return Image{ID: id, Tag: fmt.Sprintf("%s%s:%s.%.16s", tagRepository, strings.ToLower(name), stack, short)}
}

// Images returns each service's image. Unless dry, it first builds and pulls as `docker compose up --build` would.
// fetched names the services that this concerns.
func (h Host) Images(ctx context.Context, project *types.Project, dry bool) (images map[string]docker.Image, fetched []string, err error) {
	if images, err = h.localImages(ctx, project); err != nil {
		return nil, nil, err
	}
	var build, pull []string
	for _, name := range project.ServiceNames() {
		switch service := project.Services[name]; {
		case service.Build != nil:
			build = append(build, name)
		case builtByAnother(project, service), service.PullPolicy == types.PullPolicyNever:
		case images[name].ID == "" || service.PullPolicy == types.PullPolicyAlways:
			pull = append(pull, name)
		}
	}
	fetched = slices.Concat(pull, build)
	if dry {
		return images, fetched, nil
	}
	if len(fetched) > 0 {
		if err := errors.Join(h.fetch(ctx, project, "pull", pull), h.fetch(ctx, project, "build", build)); err != nil {
			return nil, nil, err
		}
		if images, err = h.localImages(ctx, project); err != nil {
			return nil, nil, err
		}
	}
	for _, name := range project.ServiceNames() {
		if images[name].ID == "" {
			return nil, nil, rule.ImageMissing.Refuse("the image of "+name+" is not on this host", "Pull or load it, or remove `pull_policy: never`.")
		}
	}
	return images, fetched, nil
}

func builtByAnother(project *types.Project, service types.ServiceConfig) bool {
	for _, other := range project.Services {
		if other.Build != nil && imageName(project, other) == service.Image {
			return true
		}
	}
	return false
}

func (h Host) localImages(ctx context.Context, project *types.Project) (map[string]docker.Image, error) {
	byName, byService := map[string]docker.Image{}, map[string]docker.Image{}
	for _, service := range project.Services {
		name := imageName(project, service)
		image, known := byName[name]
		if !known {
			var err error
			image, err = h.Docker.Image(ctx, name)
			if err != nil && !errors.Is(err, docker.ErrNotFound) {
				return nil, hideImageName(service.Name, err)
			}
		}
		byName[name], byService[service.Name] = image, image
	}
	return byService, nil
}

// hideImageName keeps an invalid name, which may be any variable's value, out of the error.
func hideImageName(service string, err error) error {
	if _, down := errors.AsType[*finding.NoVerdict](err); down || errors.Is(err, context.Canceled) {
		return err
	}
	return rule.ImageMissing.Refuse("Docker does not accept the image name of "+service, "Correct its `image:`.")
}

func (h Host) fetch(ctx context.Context, project *types.Project, verb string, services []string) error {
	if len(services) == 0 {
		return nil
	}
	h.Progress(verb + " " + strings.Join(services, ", "))
	project = project.WithoutUnnecessaryResources()
	for name, service := range project.Services {
		service.Profiles, service.DependsOn = nil, nil
		project.Services[name] = service
	}
	model, err := render(project)
	if err != nil {
		return err
	}
	return h.compose(ctx, model, contentVariables(project), append([]string{verb, "--"}, services...)...)
}

// Untagged returns the release's images that lack their tag. It refuses if one is gone altogether.
func (h Host) Untagged(ctx context.Context, r *Release) ([]Image, error) {
	var seen, untagged []Image
	for _, service := range r.Services {
		if slices.Contains(seen, service.Image) || service.Image.ID == "" {
			continue
		}
		seen = append(seen, service.Image)
		image, err := h.Docker.Image(ctx, service.Image.ID)
		if errors.Is(err, docker.ErrNotFound) {
			return nil, rule.ImageMissing.Refuse(fmt.Sprintf("the image of %s, %.19s, has been deleted", service.Name, service.Image.ID),
				"Load that image again, or install a release that does not need it.")
		} else if err != nil {
			return nil, err
		}
		if !slices.Contains(image.RepoTags, service.Image.Tag) {
			untagged = append(untagged, service.Image)
		}
	}
	return untagged, nil
}

// KeepImages holds on to the images of the kept releases, and lets go of all others.
// `docker image prune --all` spares only what a container uses, so an image that current does not run gets an idle one.
func (h Host) KeepImages(ctx context.Context, current *Release, kept []*Release, found []docker.Container) error {
	wanted, idle := map[string]bool{}, map[string]bool{}
	for _, release := range kept {
		for _, service := range release.Services {
			wanted[service.Image.Tag], idle[service.Image.Tag] = true, true
		}
	}
	if current != nil {
		for _, container := range found {
			idle[container.Image] = true
		}
		for _, service := range current.Services {
			delete(idle, service.Image.Tag)
			delete(idle, service.Image.ID)
		}
	}
	keepers, err := h.Docker.Labelled(ctx, keeperLabel+"="+h.Store.Stack)
	errs := []error{err}
	for _, keeper := range keepers {
		if !idle[keeper.Config.Image] {
			errs = append(errs, h.Docker.RemoveIdle(ctx, keeper))
		}
		delete(idle, keeper.Config.Image)
	}
	for tag := range idle {
		name := fmt.Sprintf("switchgate-keep-%s-%.12s", h.Store.Stack, state.DigestOf([]byte(tag)))
		// An image that Compose built carries the project's label, which would make the keeper one of its containers.
		if err := h.Docker.CreateIdle(ctx, name, tag, map[string]string{keeperLabel: h.Store.Stack, docker.ProjectLabel: ""}); !errors.Is(err, docker.ErrNotFound) {
			errs = append(errs, err)
		}
	}
	tags, err := h.Docker.Tags(ctx, tagRepository+"*:"+h.Store.Stack+".*")
	for _, tag := range tags {
		if strings.HasPrefix(tag, tagRepository) && strings.Contains(tag, ":"+h.Store.Stack+".") && !wanted[tag] {
			errs = append(errs, h.Docker.Untag(ctx, tag))
		}
	}
	return errors.Join(append(errs, err)...)
}
