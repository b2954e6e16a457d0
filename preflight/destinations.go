package preflight

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"switchgate/internal/output/rule"
	"switchgate/internal/pipeline/load/compose"
	"switchgate/internal/system/git"
)

const forgeMindRepositoryKey = "FORGEMIND_GITHUB_REPOSITORY"

// destinationForms are where ForgeMind may write.
var destinationForms = []struct{ key, pattern, form string }{
	{forgeMindRepositoryKey, `^[A-Za-z0-9][A-Za-z0-9-]{0,38}/[A-Za-z0-9._-]{1,100}$`, "owner/repository"},
	{"FORGEMIND_JIRA_PROJECT", `^[A-Z][A-Z0-9_]{1,9}$`, "a project key of 2 to 10 capitals, digits or _, with a letter first"},
	{"FORGEMIND_SLACK_CHANNEL", `^([CG][A-Z0-9]{8,12}|#[a-z0-9][a-z0-9._-]{0,79})$`, "a channel ID (C or G, then 8 to 12 capitals or digits) or a quoted lower-case \"#name\""},
}

func (a *auditor) checkDestinations() {
	settings := a.settings()
	for _, s := range settings {
		a.checkRemote(s)
	}
	for name, service := range a.Model.Services() {
		if service.Build != nil && strings.HasPrefix(service.Build.Context, "http") && holdsUserinfo(service.Build.Context) {
			a.Add(rule.RemoteURL, a.Model.Place(name, "build"), "the build context of "+name+" holds credentials", credentialURLFix)
		}
	}
	if slices.ContainsFunc(settings, func(s setting) bool { return strings.HasPrefix(s.key, "FORGEMIND_") }) {
		a.checkForgeMind(settings)
	}
}

const credentialURLFix = "Take the credentials out of the URL, revoke them, and use a credential helper or an SSH key."

func holdsUserinfo(url string) bool {
	_, err := git.ParseRemote(url)
	return errors.Is(err, git.ErrCredentials) && strings.Contains(url, "@")
}

// checkRemote holds gitswarm's remote to the whole grammar. Other programs' remotes may be names, so only credentials count there.
func (a *auditor) checkRemote(s setting) {
	words := strings.Split(s.key, "_")
	switch {
	case s.value == "":
	case s.key == "GITSWARM_REMOTE":
		if _, err := git.ParseRemote(s.value); errors.Is(err, git.ErrCredentials) {
			a.Add(rule.RemoteURL, s.place, s.key+" "+err.Error(), credentialURLFix)
		} else if err != nil {
			a.Add(rule.RemoteURL, s.place, s.key+" "+err.Error(), "Use an ssh, https, http or file URL, user@host:path, or an absolute path.")
		}
	case slices.Contains(words, "GIT") || slices.Contains(words, "REPO") || slices.Contains(words, "REPOSITORY") || strings.HasSuffix(s.value, ".git"):
		if slices.Contains([]string{"http", "https", "ssh", "git+ssh"}, strings.Split(s.value, "://")[0]) && holdsUserinfo(s.value) {
			a.Add(rule.RemoteURL, s.place, s.place.Key+" is a Git URL that holds credentials", credentialURLFix)
		}
	}
}

func (a *auditor) checkForgeMind(settings []setting) {
	isSet := func(key string) bool {
		return slices.ContainsFunc(settings, func(s setting) bool { return s.key == key && strings.TrimSpace(s.value) != "" })
	}
	for _, destination := range destinationForms {
		pattern := regexp.MustCompile(destination.pattern)
		for _, s := range settings {
			value := strings.TrimSpace(s.value)
			if s.key == destination.key && value != "" && (!pattern.MatchString(value) || strings.HasSuffix(value, "/.") || strings.HasSuffix(value, "/..")) {
				a.Add(rule.Destination, s.place, s.key+" must be "+destination.form, "Correct the value.")
			}
		}
	}
	if !isSet(forgeMindRepositoryKey) {
		a.RefuseKey(rule.Destination, forgeMindRepositoryKey, "is empty or not set", "Set it to owner/repository.")
	}
	// An agent gets the key as a file instead.
	if !isSet("ANTHROPIC_API_KEY") && !a.HasRole(compose.RoleAgent) && len(a.Model.Project.Secrets) == 0 {
		a.RefuseKey(rule.SecretRequired, "ANTHROPIC_API_KEY", "is empty or not set, and ForgeMind needs it", "Set it in the env file.")
	}
}
