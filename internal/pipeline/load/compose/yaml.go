package compose

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"switchgate/envfile"
	"switchgate/internal/output/rule"
)

// YAMLKey spells a name as a mapping key, in quotes if YAML would take it for a number or the like.
func YAMLKey(name string) string {
	if (&yaml.Node{Kind: yaml.ScalarNode, Value: name}).ShortTag() == "!!str" {
		return name
	}
	return strconv.Quote(name)
}

// parseYAML returns the root of each document in a file.
func (l *loader) parseYAML(path string, data []byte) []*yaml.Node {
	var roots []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return roots
		} else if err != nil {
			l.reportBadYAML(path, data, err)
			return nil
		}
		roots = append(roots, document.Content...)
		if len(roots) > maxDocuments {
			l.overLimit(rule.Place{File: path, Line: document.Line}, "100 documents in one file")
			return nil
		}
	}
}

// converter turns the documents of one file into nodes.
type converter struct {
	*loader
	file    string
	lookup  envfile.Lookup
	anchors map[*yaml.Node]anchor
	written int // bytes of scalars seen so far
}

// anchor is a converted node and the bytes that each alias of it adds. The node is nil while it is being converted.
type anchor struct {
	node    *node
	bytes   int
	aliases int
}

func (c *converter) convert(source *yaml.Node) *node {
	n := &node{kind: kindNull, file: c.file, line: source.Line, values: 1}
	if source.Kind == yaml.AliasNode {
		target := c.anchors[source.Alias]
		target.aliases++
		c.anchors[source.Alias] = target
		if target.aliases > maxAliases {
			c.overLimit(n.place(), "5,000 aliases of one anchor")
		}
		if target.node == nil {
			c.fail(rule.ComposeSyntax, n.place(), "an alias refers to a value that contains it", "Point the alias at a value outside itself.")
		} else if c.spend(n.place(), target.bytes, target.node.values) {
			return target.node
		}
		return n
	}
	if !c.spend(n.place(), 0, 1) {
		return n
	}
	before := c.written - c.budget.Left
	n.reset = source.Tag == "!reset"
	n.replaces = n.reset || source.Tag == "!override"
	switch source.Kind {
	case yaml.MappingNode:
		c.convertMapping(n, source)
	case yaml.SequenceNode:
		n.kind = kindList
		for _, item := range source.Content {
			n.items = append(n.items, c.adopt(n, item))
		}
	default:
		c.convertScalar(n, source)
	}
	if source.Anchor != "" {
		c.anchors[source] = anchor{node: n, bytes: c.written - c.budget.Left - before}
	}
	return n
}

func (c *converter) adopt(parent *node, source *yaml.Node) *node {
	child := c.convert(source)
	parent.values += child.values
	parent.height = max(parent.height, child.height+1)
	if parent.height > maxDepth {
		c.overLimit(parent.place(), "100 levels of nesting")
	}
	return child
}

func (c *converter) convertMapping(n *node, source *yaml.Node) {
	n.kind = kindMapping
	lines := make(map[string]int, len(source.Content)/2)
	var merged []*node
	for i := 0; i+1 < len(source.Content) && !c.overrun; i += 2 {
		key := source.Content[i]
		if key.Anchor != "" {
			c.convert(key)
		}
		f := field{key.Value, key.Line, c.adopt(n, source.Content[i+1])}
		if key.Kind == yaml.AliasNode {
			f.key = key.Alias.Value
		}
		c.written += len(f.key)
		c.keys[f.key] = true
		c.values++
		n.values++
		place := rule.Place{File: c.file, Line: f.line}
		switch first, repeated := lines[f.key]; {
		case repeated && f.key == "<<":
			c.fail(rule.ComposeSyntax, place, fmt.Sprintf("<< is already used on line %d", first), "Merge both at once, as in `<<: [*a, *b]`.")
		case repeated:
			c.fail(rule.ComposeSyntax, place, fmt.Sprintf("%s is already set on line %d", rule.Name(f.key), first), "Join the two, or remove one.")
		case key.ShortTag() == "!!merge":
			merged = f.value.list()
		case key.Kind != yaml.AliasNode && key.ShortTag() != "!!str":
			c.fail(rule.ComposeSyntax, place, "a key is not a string", "Put the key in quotes.")
		default:
			n.fields = append(n.fields, f)
		}
		lines[f.key] = f.line
	}
	for _, base := range merged {
		if base.kind != kindMapping && !c.broken {
			c.fail(rule.ComposeSyntax, n.place(), "<< merges something that is not a mapping", "Point << at a mapping, or at a list of them.")
		}
		for _, f := range base.fields {
			if _, set := lines[f.key]; !set {
				n.fields, lines[f.key] = append(n.fields, f), f.line
			}
		}
	}
	if len(n.fields) > maxKeys {
		c.overLimit(n.place(), "5,000 keys in one mapping, or 1,000 services")
	}
}

func (c *converter) convertScalar(n *node, source *yaml.Node) {
	n.raw, n.text = source.Value, source.Value
	c.written += len(n.raw)
	switch source.ShortTag() {
	case "!!null":
	case "!!int":
		n.kind = kindInteger
	case "!!float":
		n.kind = kindNumber
	case "!!bool":
		n.kind = kindBoolean
	default:
		n.kind = kindString
		if strings.Contains(n.raw, "$") && !n.reset {
			c.expand(n)
		}
	}
}
