package compose

import (
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/compose-spec/compose-go/v2/schema"

	"switchgate/internal/output/rule"
)

// shape is a part of the Compose specification's JSON Schema. We walk that schema ourselves: compiling it
// takes longer than all the rest of a run, and compose-go reports one mistake, with its value and no line.
type shape struct {
	Ref         string            `json:"$ref"`
	Defs        map[string]*shape `json:"$defs"`
	Type        kinds             `json:"type"`
	Properties  map[string]*shape `json:"properties"`
	Patterns    map[string]*shape `json:"patternProperties"`
	Additional  *bool             `json:"additionalProperties"`
	Unevaluated *bool             `json:"unevaluatedProperties"`
	Required    []string          `json:"required"`
	Items       *shape            `json:"items"`
	OneOf       []*shape          `json:"oneOf"`
	AllOf       []*shape          `json:"allOf"`
	Enum        []string          `json:"enum"`
	Pattern     string            `json:"pattern"`
	Minimum     *float64          `json:"minimum"`
	Maximum     *float64          `json:"maximum"`
}

type kinds []kind

// UnmarshalJSON takes one type name or a list of them.
func (k *kinds) UnmarshalJSON(data []byte) error {
	for name := range strings.FieldsFuncSeq(string(data), func(r rune) bool { return r < 'a' || r > 'z' }) {
		*k = append(*k, kind(name))
	}
	return nil
}

var specification = sync.OnceValue(func() *shape {
	var root shape
	if err := json.Unmarshal([]byte(schema.Schema), &root); err != nil {
		panic(err) // the schema is compiled in, and every test reads it
	}
	return &root
})

func (s *shape) resolved() *shape {
	for s.Ref != "" {
		s = specification().Defs[strings.TrimPrefix(s.Ref, "#/$defs/")]
	}
	return s
}

// branches returns the shapes, with no choice left in them, that s allows.
func (s *shape) branches() []*shape {
	s = s.resolved()
	if s.OneOf == nil {
		return []*shape{s}
	}
	var all []*shape
	for _, branch := range s.OneOf {
		all = append(all, branch.branches()...)
	}
	return all
}

// parts returns s and the shapes whose properties it takes in.
func (s *shape) parts() []*shape {
	all := []*shape{s}
	for _, part := range s.AllOf {
		all = append(all, part.resolved().parts()...)
	}
	return all
}

func (s *shape) admits(n *node) bool {
	if s.Type == nil {
		return s.AllOf == nil || n.kind == kindMapping
	}
	return slices.Contains(s.Type, n.kind) || n.kind == kindInteger && slices.Contains(s.Type, kindNumber)
}

// shapeCheck checks one document.
type shapeCheck struct {
	log      *rule.Log
	patterns map[string]*regexp.Regexp
	partial  bool // the document is merged onto others, so an empty value keeps theirs
}

func (l *loader) checkShapes() {
	check := shapeCheck{log: &l.Log, patterns: map[string]*regexp.Regexp{}}
	for _, root := range l.roots {
		check.value(root, specification(), nil, root.place())
		check.partial = true
	}
	for _, base := range l.bases {
		check.value(base.value, specification().Defs["service"], []string{"services", base.key}, base.place())
	}
}

func (c shapeCheck) matches(pattern, text string) bool {
	if c.patterns[pattern] == nil {
		c.patterns[pattern] = regexp.MustCompile(pattern)
	}
	return c.patterns[pattern].MatchString(text)
}

func (c shapeCheck) report(path []string, place rule.Place, predicate, fix string) {
	shown := make([]string, len(path))
	for i, key := range path {
		shown[i] = rule.Name(key)
	}
	if len(path) > 1 && path[0] == "services" {
		place.Service = shown[1]
	}
	c.log.Add(rule.ComposeModel, place, cmp.Or(strings.Join(shown, "."), "the Compose file")+" "+predicate, fix)
}

func (c shapeCheck) value(n *node, want *shape, path []string, place rule.Place) {
	if n.reset || n.kind == kindNull && c.partial && len(path) > 1 {
		return
	}
	branches := want.branches()
	i := slices.IndexFunc(branches, func(s *shape) bool { return s.admits(n) })
	if i < 0 && n.kind == kindString {
		// compose-go converts text, and reports it if it cannot.
		i = slices.IndexFunc(branches, func(s *shape) bool {
			return slices.ContainsFunc(s.Type, func(k kind) bool { return k == kindInteger || k == kindNumber || k == kindBoolean })
		})
	}
	if i < 0 && n.kind == kindNull {
		c.report(path, place, "is empty, and must be "+describe(branches), "Remove the key, or put something under it.")
		return
	} else if i < 0 {
		c.report(path, place, "must be "+describe(branches), "Correct the value, or remove the key. Quote a string that looks like something else.")
		return
	}
	switch s := branches[i]; {
	case n.kind == kindMapping:
		c.mapping(n, s, path)
	case n.kind == kindList && s.Items != nil:
		for _, item := range n.items {
			c.partial = false
			c.value(item, s.Items, path, item.place())
			c.required(item, s.Items, path)
		}
	default:
		c.scalar(n, s, path, place)
	}
}

func (c shapeCheck) scalar(n *node, s *shape, path []string, place rule.Place) {
	number, err := strconv.ParseFloat(n.text, 64)
	switch {
	case s.Enum != nil && !slices.Contains(s.Enum, n.text):
		c.report(path, place, "must be one of "+strings.Join(s.Enum, ", "), "Correct the value.")
	case s.Pattern != "" && !c.matches(s.Pattern, n.text):
		c.report(path, place, "must match "+s.Pattern, "Correct the value.")
	case err == nil && (s.Minimum != nil && number < *s.Minimum || s.Maximum != nil && number > *s.Maximum):
		c.report(path, place, "is out of range", "Correct the value.")
	}
}

// required applies to list items only, since any other mapping may be completed by a later file.
func (c shapeCheck) required(item *node, want *shape, path []string) {
	for _, s := range want.branches() {
		for _, key := range s.Required {
			if item.kind == kindMapping && item.get(key) == nil {
				c.report(path, item.place(), "has an entry without `"+key+"`", "Add the key.")
			}
		}
	}
}

func (c shapeCheck) mapping(n *node, s *shape, path []string) {
	parts := s.parts()
	for _, f := range n.fields {
		if want := c.property(parts, f.key); want != nil {
			c.value(f.value, want, append(path, f.key), f.place())
		} else if s.Additional != nil && !*s.Additional || s.Unevaluated != nil && !*s.Unevaluated {
			var known []string
			for _, part := range parts {
				known = slices.AppendSeq(known, maps.Keys(part.Properties))
			}
			c.report(path, f.place(), "has the unknown key "+rule.Name(f.key), unknownKeyFix(f.key, known))
		}
	}
}

func (c shapeCheck) property(parts []*shape, key string) *shape {
	for _, part := range parts {
		if want := part.Properties[key]; want != nil {
			return want
		}
	}
	for _, part := range parts {
		for pattern, want := range part.Patterns {
			if c.matches(pattern, key) {
				return want
			}
		}
	}
	return nil
}

func describe(branches []*shape) string {
	var words []string
	for _, s := range branches {
		for _, k := range s.Type {
			words = append(words, map[kind]string{
				kindMapping: "a mapping", kindList: "a list", kindString: "a string", kindInteger: "a number",
				kindNumber: "a number", kindBoolean: "true or false", kindNull: "empty",
			}[k])
		}
	}
	slices.Sort(words)
	return cmp.Or(strings.Join(slices.Compact(words), " or "), "a mapping")
}
