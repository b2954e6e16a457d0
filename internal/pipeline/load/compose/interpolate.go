package compose

import (
	"errors"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/template"

	"switchgate/envfile"
	"switchgate/internal/output/rule"
)

// expand gives a scalar its text and notes the variables that it uses.
func (c *converter) expand(n *node) {
	c.budget.SpendOnExpanding(n.raw)
	if !c.spend(n.place(), 0, 0) {
		return
	}
	var err error
	n.text, err = substitute(n.raw, template.Mapping(c.budget.Meter(c.lookup)))
	if !c.spend(n.place(), 0, 0) {
		return
	}
	if err != nil {
		c.fail(rule.ComposeSyntax, n.place(), "a value holds a ${ that starts no valid variable",
			"Close the ${…}, or write $$ for a dollar sign.")
		return
	}
	for _, ref := range envfile.References(n.raw, c.lookup) {
		value, _ := c.lookup(ref.Name)
		use := Use{Name: ref.Name, Value: envfile.NewSecret(value), Unset: ref.Unset, Missing: ref.Missing, Certain: ref.Braced || standsAlone(n.raw, ref)}
		if ref.Defaulted {
			use.Default = c.literalDefault(ref.Expression(n.raw))
		}
		if ref.Missing && !c.missing[ref.Name] {
			c.missing[ref.Name] = true
			c.Add(rule.VariableRequired, n.place().WithKey(ref.Name),
				rule.Name(ref.Name)+" is required here, and is empty or not set", "Give it a value in the env file.")
		}
		n.uses = append(n.uses, use)
	}
}

// standsAlone reports whether a $NAME is in capitals and starts its value.
func standsAlone(text string, ref envfile.Reference) bool {
	return ref.Name == strings.ToUpper(ref.Name) && (ref.Offset == 0 || text[ref.Offset-1] == '=')
}

// literalDefault returns the value of ${X:-word}, unless word passes on to another variable.
func (c *converter) literalDefault(expression string) envfile.Secret {
	if slices.ContainsFunc(envfile.References(expression[1:], c.lookup), func(inner envfile.Reference) bool {
		return inner.Braced || !inner.Unset || inner.Name == strings.ToUpper(inner.Name)
	}) {
		return envfile.Secret{}
	}
	value, _ := substitute(expression, template.Mapping(c.lookup)) // it is part of a text that has expanded
	return envfile.NewSecret(value)
}

// substitute is Compose's expansion, except that a required variable with no value expands to nothing.
// That is reported on its own, and the rest of the model can still be checked.
func substitute(text string, lookup template.Mapping) (string, error) {
	if !strings.Contains(text, "$") {
		return text, nil
	}
	expanded, err := template.Substitute(text, lookup)
	if _, missing := errors.AsType[*template.MissingRequiredError](err); missing {
		return expanded, nil
	}
	return expanded, err
}
