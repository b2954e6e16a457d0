package compile

import (
	"strings"

	"switchgate/internal/output/rule"
)

// Decode fills settings from the env file, and reports and returns each key that is missing or malformed.
func (c *Check) Decode(r *rule.Rule, settings any) (keys []string) {
	for _, problem := range c.Env.Decode(settings) {
		keys = append(keys, problem.Key)
		if problem.Missing {
			c.RefuseKey(r, problem.Key, "is empty or not set", "Set it to "+problem.Want+".")
		} else {
			c.RefuseKey(r, problem.Key, "must be "+problem.Want, "Correct the value.")
		}
	}
	return keys
}

// RefuseKey reports a key of the env file.
func (c *Check) RefuseKey(r *rule.Rule, key, predicate, fix string) {
	if value := c.Env.Reveal(key); value != strings.TrimSpace(value) {
		fix += " It has blanks inside its quotes, which Compose keeps."
	}
	c.Add(r, c.Env.Place(key), rule.Name(key)+" "+predicate, fix)
}

// RequireExactly reports a key whose value is not want, which must be fit to show.
func (c *Check) RequireExactly(r *rule.Rule, key, want, why string) {
	if c.Env.Reveal(key) != want {
		c.RefuseKey(r, key, "must be exactly "+want+", "+why, "Set "+key+"="+want+".")
	}
}

// CheckOverrides reports each service that gets another value for key than the one that we checked.
func (c *Check) CheckOverrides(r *rule.Rule, key string) {
	want := c.Env.Reveal(key)
	for name, service := range c.Model.Services() {
		if value := service.Environment[key]; value != nil && want != "" && *value != want {
			c.Add(r, c.Model.Place(name, "environment", key).WithKey(key), name+" gets another "+key+" than the one in the env file",
				"Pass the env file's value on, as in `"+key+": ${"+key+"}`.")
		}
	}
}
