// Package command decides which commands an agent may have run for it.
package command

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"switchgate/internal/output/finding"
	"switchgate/internal/output/rule"
)

// The settings that make a Policy.
const (
	ModeKey     = "OPEN_PILOT_COMMAND_POLICY_MODE"
	AllowedKey  = "OPEN_PILOT_ALLOWED_COMMANDS"
	GitVerbsKey = "OPEN_PILOT_ALLOWED_GIT_VERBS"
	DeniedKey   = "OPEN_PILOT_DENIED_COMMANDS"
)

// Mode says whether commands that pass the lists are run.
type Mode string

// The three modes.
const (
	Deny   Mode = "deny"
	DryRun Mode = "dry-run" // judge the command, and run nothing
	Allow  Mode = "allow"
)

// Policy is the mode and the three lists. The zero Policy allows nothing.
type Policy struct {
	Mode     Mode
	Allowed  []string
	GitVerbs []string
	Denied   []string
}

// ParsePolicy reads the four settings through lookup, which works like os.LookupEnv. An unset or empty
// mode is Deny, whatever the autonomy mode. An unset list is its default, and an allow list that is set but
// empty allows nothing. The error is a finding.Refusal with Key set on each finding. It quotes no value.
func ParsePolicy(lookup func(key string) (string, bool)) (Policy, error) {
	var refusal finding.Refusal
	refuse := func(key, reason, fix string) {
		refusal = append(refusal, rule.CommandPolicy.At(rule.Place{Key: key}, key+" "+reason, fix))
	}
	list := func(key, fallback string) []string {
		text, set := lookup(key)
		if !set {
			text = fallback
		}
		names := strings.FieldsFunc(text, func(c rune) bool { return c == ',' || unicode.IsSpace(c) })
		if slices.ContainsFunc(names, func(name string) bool { return !isBareName(name) }) {
			refuse(key, "has an entry that is not a bare name", "List names such as go,make, with no paths, options or wildcards.")
		}
		return names
	}
	mode, _ := lookup(ModeKey)
	policy := Policy{
		Mode:     Mode(strings.ToLower(strings.TrimSpace(mode))),
		Allowed:  list(AllowedKey, "git,go,make,pnpm,npm,cargo"),
		GitVerbs: list(GitVerbsKey, "status,diff,checkout,switch,branch,add,commit"),
		Denied:   list(DeniedKey, "rm,sudo,curl,wget,ssh,scp,docker,chmod,chown,dd,mkfs,bash,sh,zsh,fish"),
	}
	switch policy.Mode {
	case "":
		policy.Mode = Deny
	case Deny, DryRun, Allow:
	default:
		refuse(ModeKey, "is not a known mode", "Set it to deny, dry-run or allow.")
	}
	if refusal != nil {
		return Policy{}, refusal
	}
	return policy, nil
}

// ErrDryRun is Admit's answer in DryRun mode to a command that Allow mode would run.
var ErrDryRun = errors.New("the command is allowed but was not run, because " + ModeKey + " is dry-run")

// Admit returns nil if argv may be run. Its errors name arguments by position, since one may be a secret.
func (p Policy) Admit(argv []string) error {
	if p.Mode != Allow && p.Mode != DryRun {
		return errors.New("commands are denied; set " + ModeKey + "=allow to run the listed ones")
	}
	if len(argv) == 0 {
		return errors.New("the command is empty")
	}
	for i, argument := range argv {
		if strings.ContainsAny(argument, "|&;<>`$()") || strings.ContainsFunc(argument, unicode.IsControl) {
			return fmt.Errorf("word %d of the command has shell syntax or a control character; no shell is run, so put such steps in a Makefile", i+1)
		}
	}
	switch program := argv[0]; {
	case !isBareName(program):
		return errors.New("the program must be a bare name, with each argument as a word of its own")
	case slices.Contains(p.Denied, program):
		return fmt.Errorf("%s is in %s", program, DeniedKey)
	case !slices.Contains(p.Allowed, program):
		return errors.New("the program is not in " + AllowedKey)
	case program == "git":
		if err := p.admitGit(argv); err != nil {
			return err
		}
	}
	if p.Mode == DryRun {
		return ErrDryRun
	}
	return nil
}

func isBareName(name string) bool {
	const alphanumeric = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	return name != "" && strings.ContainsAny(name[:1], alphanumeric) && strings.Trim(name, alphanumeric+"._+-") == ""
}
