package publish

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"switchgate/internal/agent/environ"
	"switchgate/internal/agent/workspace"
	"switchgate/internal/output/rule"
	"switchgate/internal/system/git"
)

// Destination is where a push is meant to go.
type Destination struct {
	Repository git.Repository
	CAFile     string // certificates to trust, or "" for the image's
}

// Push sends the worktree's branch to the branch of that name in the destination, without force, and
// returns the ref. The origin must be that repository, over HTTPS, on the host of GITEA_BASE_URL.
func Push(ctx context.Context, worktree *workspace.Worktree, to Destination, env environ.Variables) (string, error) {
	if !git.PushEnabled(env["OPEN_PILOT_GIT_PUSH_MODE"], env["OPEN_PILOT_AUTONOMY_MODE"]) {
		return "", rule.PushDisabled.Refuse("pushing is switched off", "Set OPEN_PILOT_GIT_PUSH_MODE=allow.")
	}
	url, err := originURL(worktree.Config, env["GITEA_BASE_URL"], to.Repository)
	if err != nil {
		return "", err
	}
	repository := session{worktree.Git()}
	branch, err := repository.run(ctx, "", "symbolic-ref", "--quiet", "HEAD")
	if _, detached := errors.AsType[*git.Failure](err); err != nil && !detached {
		return "", err
	} else if !strings.HasPrefix(branch, "refs/heads/") {
		return "", rule.Push.Refuse("the worktree is on no branch", "Run `git switch --create NAME` in it.")
	}

	repository.Env = append(repository.Env, "GIT_ALLOW_PROTOCOL=https", "GIT_HTTP_LOW_SPEED_LIMIT=1", "GIT_HTTP_LOW_SPEED_TIME=120")
	if to.CAFile != "" {
		repository.Env = append(repository.Env, "GIT_SSL_CAINFO="+to.CAFile)
	}
	var secrets []string
	if token := env["GITEA_TOKEN"]; token != "" {
		// In the environment, because any user can read a command line.
		login := base64.StdEncoding.EncodeToString([]byte("switchgate-agent:" + token))
		repository.Env = append(repository.Env, "GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=http.extraHeader", "GIT_CONFIG_VALUE_0=Authorization: Basic "+login)
		secrets = []string{login, token}
	}
	_, err = repository.Output(ctx, nil, []string{"push", "--quiet", "--no-verify", "--no-signed", "--no-follow-tags", "--recurse-submodules=no"}, url, branch+":"+branch)
	if failure, ok := errors.AsType[*git.Failure](err); ok {
		return "", rule.Push.Refuse("the push failed: "+failure.Explanation(secrets...),
			"See that GITEA_TOKEN may write to the repository, that the certificate is trusted (--ca-file), and that the branch is not behind.")
	}
	return branch, err
}

func originURL(config git.Config, baseURL string, wanted git.Repository) (string, error) {
	forge, err := git.ParseForge(baseURL)
	if err != nil {
		return "", rule.Origin.Refuse(fmt.Sprintf("GITEA_BASE_URL %v", err), "Set it to the server's address, such as https://git.example.com.")
	}
	url, origins := forge.URL(wanted), config.OriginURLs()
	fix := fmt.Sprintf("If this is the right workspace, make %s the one URL of origin.", url)
	if len(origins) != 1 {
		return "", rule.Origin.Refuse(fmt.Sprintf("the origin has %d URLs", len(origins)), fix)
	}
	actual, err := forge.Repository(origins[0])
	if err != nil {
		return "", rule.Origin.Refuse(fmt.Sprintf("the origin %v", err), fix)
	}
	if !strings.EqualFold(string(actual), string(wanted)) { // as Gitea compares them
		return "", rule.Origin.Refuse(fmt.Sprintf("the origin is %s, not %s", actual, wanted), fix)
	}
	return url, nil
}
