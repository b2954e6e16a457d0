package command

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

func (p Policy) admitGit(argv []string) error {
	if len(argv) < 2 || !slices.Contains(p.GitVerbs, argv[1]) {
		return errors.New("the word after git must be a verb in " + GitVerbsKey)
	}
	verb := argv[1]
	options, known := safeOptions(verb)
	if !known {
		return fmt.Errorf("git %s is never run here, because it is not known to start no other program", verb)
	}
	// "--" ends nothing here: an option can take it as a value, and Git then reads on.
	for i := 2; i < len(argv); i++ {
		word := argv[i]
		if strings.HasPrefix(word, "-") && !options.has(word) {
			return fmt.Errorf("word %d of the command is not among the options of git %s that are known to be safe; spell options in full", i+1, verb)
		}
		if strings.HasPrefix(word, "/") || slices.Contains(strings.Split(word, "/"), "..") {
			return fmt.Errorf("word %d of the command is a path outside the worktree; use a relative one", i+1)
		}
	}
	return nil
}

// optionSet lists what is allowed, because Git accepts any unique prefix of an option that we might ban.
type optionSet struct{ short, long string }

func (s optionSet) has(word string) bool {
	if long, isLong := strings.CutPrefix(word, "--"); isLong {
		name, _, _ := strings.Cut(long, "=")
		return long == "" || slices.Contains(strings.Fields(s.long), name)
	}
	return strings.Trim(word[1:], s.short+"0123456789") == ""
}

// safeOptions returns the options of verb that start no program and name no file to read or write.
func safeOptions(verb string) (optionSet, bool) {
	const (
		diff = `cached staged check exit-code quiet stat numstat shortstat summary name-only name-status raw patch
			no-patch binary unified diff-filter find-renames no-renames word-diff color no-color no-ext-diff no-textconv
			merge-base relative full-index minimal patience histogram ignore-all-space ignore-space-change
			ignore-space-at-eol ignore-blank-lines `
		history = `oneline format pretty max-count skip since until author grep all graph decorate no-decorate reverse
			first-parent merges no-merges abbrev-commit date follow count`
	)
	options, known := map[string]optionSet{
		"status":     {"sbuvz", "short branch porcelain long verbose untracked-files ignored no-renames show-stash"},
		"diff":       {"pusUwbzMRa", diff},
		"log":        {"pusUwbzMn", diff + history},
		"show":       {"pusUwbzM", diff + history},
		"rev-list":   {"n", history},
		"rev-parse":  {"q", "verify quiet short abbrev-ref symbolic-full-name show-toplevel is-inside-work-tree"},
		"merge-base": {"a", "all is-ancestor fork-point"},
		"describe":   {"", "tags always long dirty abbrev exact-match match"},
		"ls-files":   {"cdmoiszu", "cached deleted modified others ignored stage unmerged exclude-standard error-unmatch eol"},
		"ls-tree":    {"rdtlz", "name-only long full-tree"},
		"grep":       {"nilLcwvEFeqIz", "cached untracked line-number ignore-case files-with-matches count fixed-strings extended-regexp quiet"},
		"branch":     {"arvdDmMfq", "list all remotes verbose show-current contains merged no-merged delete move force quiet format sort"},
		"checkout":   {"bBfq", "detach force quiet track no-track ours theirs"},
		"switch":     {"cCdfq", "create force-create detach discard-changes quiet track no-track"},
		"restore":    {"SWq", "staged worktree source quiet"},
		"add":        {"AunvfN", "all update dry-run verbose force intent-to-add"},
		"commit":     {"amqsn", "all message quiet signoff allow-empty amend no-edit no-verify no-gpg-sign dry-run author date"},
	}[verb]
	return options, known
}
