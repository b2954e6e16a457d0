// Package environ holds a process environment while the entrypoint edits it.
package environ

import (
	"maps"
	"slices"
	"strings"
)

// Variables maps names to values, which may be secrets.
type Variables map[string]string

// Parse reads NAME=value pairs. A repeated name keeps one value, so the child sees what we checked.
func Parse(pairs []string) Variables {
	variables := Variables{}
	for _, pair := range pairs {
		if name, value, found := strings.Cut(pair, "="); found {
			variables[name] = value
		}
	}
	return variables
}

// Lookup works like os.LookupEnv.
func (v Variables) Lookup(name string) (string, bool) {
	value, set := v[name]
	return value, set
}

// Names returns the names, sorted.
func (v Variables) Names() []string { return slices.Sorted(maps.Keys(v)) }

// Pairs returns NAME=value pairs, sorted.
func (v Variables) Pairs() []string {
	pairs := v.Names()
	for i, name := range pairs {
		pairs[i] = name + "=" + v[name]
	}
	return pairs
}
