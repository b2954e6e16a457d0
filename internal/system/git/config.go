package git

import (
	"bytes"
	"context"
	"slices"
	"strings"

	"switchgate/internal/output/printable"
)

// Config is the settings of one config file, in order. Values and subsections may be secrets.
type Config struct{ settings []setting }

type setting struct{ section, subsection, name, value string }

// ParseConfig has Git itself parse the text of a config file, so that we read what Git will read.
// It follows no include.
func ParseConfig(ctx context.Context, text []byte) (Config, error) {
	output, err := Runner{Dir: "/"}.Output(ctx, bytes.NewReader(text), []string{"config", "--file", "-", "--no-includes", "--null", "--list"})
	if err != nil {
		return Config{}, err
	}
	var config Config
	for _, record := range splitRecords(output) {
		key, value, _ := strings.Cut(record, "\n")
		section, name, _ := strings.Cut(key, ".")
		parsed := setting{section: section, name: name, value: value}
		if subsection, last, found := strings.CutLast(name, "."); found {
			parsed.subsection, parsed.name = subsection, last
		}
		config.settings = append(config.settings, parsed)
	}
	return config, nil
}

// OriginURLs returns every remote.origin.url. Git pushes to all of them. They are not validated.
func (c Config) OriginURLs() []string {
	var urls []string
	for _, s := range c.settings {
		if s.section == "remote" && s.subsection == "origin" && s.name == "url" {
			urls = append(urls, s.value)
		}
	}
	return urls
}

// RemoteURLs returns the URLs of all remotes. They are not validated.
func (c Config) RemoteURLs() []string {
	var urls []string
	for _, s := range c.settings {
		if s.section == "remote" && s.name == "url" {
			urls = append(urls, s.value)
		}
	}
	return urls
}

// Value returns the last value of a key that has no subsection, given in lower case.
func (c Config) Value(section, name string) string {
	for _, s := range slices.Backward(c.settings) {
		if s.section == section && s.subsection == "" && s.name == name {
			return s.value
		}
	}
	return ""
}

// ForbiddenKeys returns, sorted, the keys that are not known to be harmless. Each Git release adds ways
// to run a program or redirect a transfer, so a list of bad keys would always be behind.
// The keys are fit to print: a subsection, which can be a URL with a token, shows as "*".
func (c Config) ForbiddenKeys() []string {
	var keys []string
	for _, s := range c.settings {
		if s.harmless() {
			continue
		}
		key := s.section + "." + s.name
		if s.subsection != "" {
			key = s.section + ".*." + s.name
		}
		keys = append(keys, printable.Text(key))
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

func (s setting) harmless() bool {
	switch s.section {
	case "advice", "author", "color", "column", "committer", "feature", "gitflow", "gui", "i18n", "index", "pack", "rerere", "user":
		return true
	case "branch":
		return s.name != "mergeoptions" // it can name a strategy, which is a program
	case "remote":
		if strings.Contains(s.subsection, ":") {
			return false // a remote that is named like a URL takes the pushes to that URL
		}
	case "core":
		if s.name == "bare" {
			return s.value == "false"
		}
	}
	return slices.Contains(strings.Fields(harmlessNames(s.section)), s.name)
}

func harmlessNames(section string) string {
	switch section {
	case "core":
		return `repositoryformatversion filemode logallrefupdates ignorecase precomposeunicode symlinks autocrlf eol
			safecrlf quotepath whitespace abbrev compression commentchar longpaths preloadindex untrackedcache
			commitgraph multipackindex sharedrepository trustctime checkstat bigfilethreshold fsync`
	case "extensions":
		return "objectformat refstorage relativeworktrees"
	case "remote":
		return "url fetch tagopt prune prunetags pushdefault skipfetchall gh-resolved"
	case "submodule":
		return "url active branch"
	case "http":
		return "postbuffer lowspeedlimit lowspeedtime version"
	case "diff":
		return "algorithm renames renamelimit context colormoved mnemonicprefix noprefix indentheuristic"
	case "merge", "pull":
		return "ff rebase conflictstyle log stat renames renamelimit autostash"
	case "rebase":
		return "autostash autosquash updaterefs"
	case "push":
		return "default autosetupremote"
	case "fetch", "transfer", "receive":
		return "prune prunetags fsckobjects writecommitgraph denycurrentbranch denynonfastforwards"
	case "commit", "tag":
		return "gpgsign verbose cleanup sort" // the runner overrides gpgSign
	case "gc", "maintenance":
		return "auto autodetach pruneexpire reflogexpire worktreepruneexpire strategy"
	case "init":
		return "defaultbranch"
	case "log", "status":
		return "date decorate short branch showuntrackedfiles"
	case "lfs":
		return "repositoryformatversion"
	case "worktree":
		return "guessremote userelativepaths"
	}
	return ""
}
