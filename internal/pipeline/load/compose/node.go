package compose

import (
	"switchgate/envfile"
	"switchgate/internal/output/rule"
)

// kind is a YAML type, named as JSON Schema names it.
type kind string

const (
	kindMapping kind = "object"
	kindList    kind = "array"
	kindString  kind = "string"
	kindInteger kind = "integer"
	kindNumber  kind = "number"
	kindBoolean kind = "boolean"
	kindNull    kind = "null"
)

// node is a value in a Compose file, with aliases and merge keys resolved and variables expanded.
// It gives findings their lines. What is deployed is compose-go's reading of the same bytes.
// Every method accepts a nil node.
type node struct {
	kind     kind
	file     string
	line     int
	replaces bool // tagged !override or !reset
	reset    bool

	raw, text string // a scalar before and after expansion
	uses      []Use
	fields    []field
	items     []*node

	values, height int // of the whole subtree
}

type field struct {
	key   string
	line  int
	value *node
}

// Use is a variable that a value in a Compose file depends on.
type Use struct {
	Name    string
	Certain bool // it is meant as a variable, and is not the rest of a password with a $ in it
	Unset   bool // it has no value and no default
	Missing bool // it is required, and has no value
	Value   envfile.Secret
	Default envfile.Secret // the literal default, if that is what applies
}

func (n *node) field(key string) field {
	for _, f := range n.entries() {
		if f.key == key {
			return f
		}
	}
	return field{}
}

func (n *node) get(key string) *node { return n.field(key).value }

func (n *node) entries() []field {
	if n == nil {
		return nil
	}
	return n.fields
}

// list returns a list's items, or a lone value as a list of one.
func (n *node) list() []*node {
	switch {
	case n == nil || n.reset || n.kind == kindNull:
		return nil
	case n.kind == kindList:
		return n.items
	}
	return []*node{n}
}

func (n *node) string() string {
	if n == nil || n.kind == kindNull {
		return ""
	}
	return n.text
}

func (n *node) place() rule.Place {
	if n == nil {
		return rule.Place{}
	}
	return rule.Place{File: n.file, Line: n.line}
}

func (f field) place() rule.Place {
	place := f.value.place()
	place.Line = f.line
	return place
}

// scalars calls visit for every scalar in and below n.
func (n *node) scalars(visit func(*node)) {
	if n == nil {
		return
	}
	if n.kind != kindMapping && n.kind != kindList {
		visit(n)
	}
	for _, f := range n.fields {
		f.value.scalars(visit)
	}
	for _, item := range n.items {
		item.scalars(visit)
	}
}
