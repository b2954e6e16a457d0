package envfile

import (
	"fmt"
	"slices"
	"strings"

	"switchgate/internal/output/rule"
)

const keepDollarFix = "Put the value in single quotes, or write $$ for each dollar sign."

// reportSurprises warns where Compose reads something other than a person would.
// unset lists the variables that Compose looked up in vain.
func (p *parser) reportSurprises(s statement, value string, unset []string) {
	place := p.place(s)
	warn := func(predicate, fix string) { p.Add(rule.EnvSurprise, place, place.Key+" "+predicate, fix) }

	if first := p.file.Line(s.key); first > 0 {
		p.Add(rule.EnvRepeatedKey, place,
			fmt.Sprintf("%s is set on line %d and again on line %d; the last one counts", place.Key, first, s.line),
			"Remove one of the two lines.")
	}
	slices.Sort(unset)
	if len(unset) > 0 && slices.ContainsFunc(References(s.value, p.lookup), func(r Reference) bool {
		_, consulted := slices.BinarySearch(unset, r.Name)
		return r.Unset && consulted
	}) {
		warn("loses part of its value: Compose reads what follows a $ as a variable, and that one is not set", keepDollarFix)
	}
	if s.quote() != 0 {
		return
	}
	switch {
	case s.padded && strings.HasPrefix(s.value, "#"):
		warn("is not empty: Compose takes the comment after it as its value", "Move the comment to a line of its own.")
	case strings.Contains(value, "\t#"):
		warn("includes its comment, because a tab stands before the #", "Put a space before the #.")
	case strings.Contains(value, "\r"):
		warn("includes the next line, because its own ends in CR alone", "Save the file with LF or CRLF line endings.")
	case strings.IndexAny(value, "“”‘’„«") == 0:
		warn("keeps its typographic quotes as part of the value", `Use plain " or ' quotes.`)
	}
}
