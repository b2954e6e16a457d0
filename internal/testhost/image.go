package testhost

import (
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

//go:embed provision.sh
var provisionScript string

// image is what every host starts from: Debian, and what provisioning changed in it.
type image struct{ debian, provisioned string }

func cachedImage(logf logger) (image, error) {
	if err := installTools(logf); err != nil {
		return image{}, err
	}
	debian, err := debianRoot(logf)
	if err != nil {
		return image{}, err
	}
	provisioned, err := cached("provisioned", debian+provisionScript, func(dir string) error {
		logf("provisioning the test host, once")
		return provision(debian, dir)
	})
	return image{debian, provisioned}, err
}

func (i image) layers() []string { return []string{filepath.Join(i.provisioned, "upper"), i.debian} }

// copyDockerState gives a host its own Docker databases. The files of image layers never change,
// so hard links do for those.
func (i image) copyDockerState(dir string) error {
	const script = `cp --archive docker containerd "$1" && cp --archive --link image-layers/docker "$1"`
	cmd := exec.Command("sh", "-c", script, "sh", dir)
	cmd.Dir = i.provisioned
	return runTool(cmd)
}

func provision(debian, dir string) (err error) {
	m, err := newMachine([]string{debian})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, m.destroy()) }()
	if err := m.powerOn(); err != nil {
		return err
	}
	if err := m.waitBooted(); err != nil {
		return err
	}
	if _, err := m.output(Command{Args: []string{"bash", "-s"}, Stdin: provisionScript}); err != nil {
		return fmt.Errorf("provision: %w", err)
	}
	if err := m.powerOff(); err != nil {
		return err
	}
	for _, name := range []string{"upper", "docker", "containerd"} {
		if err := os.Rename(filepath.Join(m.scratch.dir, name), filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return separateImageLayers(dir)
}

func separateImageLayers(dir string) error {
	const script = `mkdir image-layers &&
		cp --archive --link --parents docker/overlay2/*/diff image-layers && rm -r docker/overlay2/*/diff`
	cmd := exec.Command("sh", "-c", script)
	cmd.Dir = dir
	return runTool(cmd)
}
