package main

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"switchgate/internal/output/rule"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

var plainFlagName = regexp.MustCompile(`^[a-z][a-z-]{0,23}$`)

// usageProblem is a command-line mistake in our own words, and so safe to print.
type usageProblem string

func (p usageProblem) Error() string { return string(p) }

// usageError words a command-line mistake without quoting values, which may be secrets pasted by accident.
func usageError(command *cobra.Command, err error) error {
	message := command.CommandPath() + " was given an argument that it does not take"
	if own, ok := errors.AsType[usageProblem](err); ok {
		message = string(own)
	} else if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		message = fmt.Sprintf("--%s needs a valid %s", invalid.GetFlag().Name, invalid.GetFlag().Value.Type())
	} else if empty, ok := errors.AsType[*pflag.ValueRequiredError](err); ok {
		message = fmt.Sprintf("--%s needs a value", empty.GetFlag().Name)
	} else if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		message = "unknown flag"
		if name := unknown.GetSpecifiedName(); plainFlagName.MatchString(name) {
			message += ": " + name
		}
	} else if !command.HasParent() {
		message = "unknown command"
		if _, suggestions, ok := strings.Cut(err.Error(), "Did you mean this?"); ok {
			message += "; did you mean " + strings.Join(strings.Fields(suggestions), " or ") + "?"
		}
	}
	return rule.Usage.Refuse(message, fmt.Sprintf("Run `%s --help`.", command.CommandPath()))
}
