package git

import (
	"errors"
	"fmt"
	"strings"
)

// Forge is the one HTTPS server that pushes may go to, as GITEA_BASE_URL names it.
type Forge struct{ base Remote }

// Repository is a validated owner/name.
type Repository string

// ParseForge accepts an HTTPS URL with no userinfo, query or fragment. It may have a path.
// Its errors complete the sentence "The URL ..." and never quote the input.
func ParseForge(baseURL string) (Forge, error) {
	base, err := parseHTTPS(baseURL)
	return Forge{base}, err
}

// ParseRepository accepts owner/name.
func ParseRepository(text string) (Repository, error) {
	owner, name, _ := strings.Cut(text, "/")
	if !plainSegment(owner) || !plainSegment(name) {
		return "", errors.New("is not owner/name, each of letters, digits and ._-")
	}
	return Repository(strings.TrimSuffix(text, ".git")), nil
}

// Repository returns the repository that origin names, provided that origin is an HTTPS URL on this
// forge: same host, same port, and owner/name directly below the forge's path.
// Its errors complete the sentence "The origin ..." and never quote the input.
func (f Forge) Repository(origin string) (Repository, error) {
	remote, err := parseHTTPS(origin)
	if err != nil {
		return "", err
	}
	if remote.Host != f.base.Host || remote.Port != f.base.Port {
		return "", errors.New("is not on the configured host and port")
	}
	path, below := strings.CutPrefix(remote.Path, f.base.Path+"/")
	repository, err := ParseRepository(path)
	if !below || err != nil {
		return "", errors.New("does not name owner/repository below the configured URL")
	}
	return repository, nil
}

// URL is the address of repository, built from validated parts alone.
func (f Forge) URL(repository Repository) string {
	authority := f.base.Host
	if f.base.Port != 0 {
		authority = fmt.Sprintf("%s:%d", authority, f.base.Port)
	}
	return fmt.Sprintf("https://%s%s/%s.git", authority, f.base.Path, repository)
}

// parseHTTPS drops the default port and a final slash, so that equal addresses compare equal.
func parseHTTPS(raw string) (Remote, error) {
	remote, err := ParseRemote(raw)
	if err != nil {
		return Remote{}, err
	}
	if remote.Scheme != HTTPS {
		return Remote{}, errors.New("is not an https:// URL")
	}
	if remote.Port == 443 {
		remote.Port = 0
	}
	remote.Path = strings.TrimSuffix(remote.Path, "/")
	for _, segment := range strings.Split(remote.Path, "/")[1:] {
		if !plainSegment(segment) {
			return Remote{}, errors.New("has a path part that is not letters, digits and ._-")
		}
	}
	return remote, nil
}

func plainSegment(segment string) bool {
	return consistsOf(segment, "._-") && segment != "." && segment != ".."
}

// PushEnabled reads OPEN_PILOT_GIT_PUSH_MODE and OPEN_PILOT_AUTONOMY_MODE as Switchyard does.
func PushEnabled(pushMode, autonomyMode string) bool {
	pushMode = strings.TrimSpace(pushMode)
	return strings.EqualFold(pushMode, "allow") || pushMode == "" && strings.EqualFold(strings.TrimSpace(autonomyMode), "full")
}
