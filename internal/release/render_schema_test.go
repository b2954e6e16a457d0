package release

import (
	"encoding/json/v2"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/compose-spec/compose-go/v2/schema"
	"go.yaml.in/yaml/v4"
)

// refusedKeys never reach render, since the loader refuses a stack that has one. Each comes with such a stack.
var refusedKeys = map[string]string{
	"/jobs":                 "{services: {app: {image: app}}, jobs: {job: {image: app, triggers: {manual: true}}}}",
	"/services/*/pre_start": "services: {app: {image: app, pre_start: [{command: [sh]}]}}",
}

// schemaNode is the part of JSON Schema that says which keys and forms exist.
type schemaNode struct {
	Ref               string                `json:"$ref"`
	Definitions       map[string]schemaNode `json:"$defs"`
	Type              any                   `json:"type"`
	Properties        map[string]schemaNode `json:"properties"`
	PatternProperties map[string]schemaNode `json:"patternProperties"`
	Items             *schemaNode           `json:"items"`
	OneOf             []schemaNode          `json:"oneOf"`
	AnyOf             []schemaNode          `json:"anyOf"`
	AllOf             []schemaNode          `json:"allOf"`
}

// forms returns which of a mapping, a list and a scalar the node allows.
func (n schemaNode) forms() []string {
	names, several := n.Type.([]any)
	if !several {
		names = []any{n.Type}
	}
	var forms []string
	for _, name := range names {
		switch name {
		case "object":
			forms = append(forms, "mapping")
		case "array":
			forms = append(forms, "list")
		case "string", "number", "integer", "boolean":
			forms = append(forms, "scalar")
		}
	}
	return forms
}

// schemaCoverage compares the schema with the fixture.
type schemaCoverage struct {
	definitions map[string]schemaNode
	covered     map[string]bool // by path, and by path and form
}

// visit notes whether the values, which are all that the fixture has at path, cover the node and all below it.
func (c schemaCoverage) visit(t *testing.T, node schemaNode, path string, values []any) {
	if refusedKeys[path] != "" {
		return
	}
	if node.Ref != "" {
		definition, found := c.definitions[strings.TrimPrefix(node.Ref, "#/$defs/")]
		if !found {
			t.Fatalf("%s refers to %s, which this test cannot find", path, node.Ref)
		}
		c.visit(t, definition, path, values)
	}
	for _, alternative := range slices.Concat(node.OneOf, node.AnyOf, node.AllOf) {
		c.visit(t, alternative, path, values)
	}

	present := map[string]bool{}
	byKey := map[string][]any{}
	var items []any
	for _, value := range values {
		switch value := value.(type) {
		case nil:
		case map[string]any:
			present["mapping"] = true
			for key, child := range value {
				byKey[key] = append(byKey[key], child)
			}
		case []any:
			present["list"] = true
			items = append(items, value...)
		default:
			present["scalar"] = true
		}
	}
	c.covered[path] = len(values) > 0
	for _, form := range node.forms() {
		c.covered[path+" as a "+form] = present[form]
	}

	for key, child := range node.Properties {
		c.visit(t, child, path+"/"+key, byKey[key])
	}
	for pattern, child := range node.PatternProperties {
		if pattern != "^x-" {
			c.visit(t, child, path+"/*", slices.Concat(slices.Collect(maps.Values(byKey))...))
		}
	}
	if node.Items != nil {
		c.visit(t, *node.Items, path+"/[]", items)
	}
}

func TestTheFixtureHasEveryKeyOfTheSchemaInEveryForm(t *testing.T) {
	var root schemaNode
	if err := json.Unmarshal([]byte(schema.Schema), &root); err != nil {
		t.Fatal(err)
	}
	stack := everyKeyStack(t)
	documents := make([]any, len(everyKeyFiles))
	for i, name := range everyKeyFiles {
		if err := yaml.Unmarshal(stack.read(t, name), &documents[i]); err != nil {
			t.Fatal(err)
		}
	}
	coverage := schemaCoverage{definitions: root.Definitions, covered: map[string]bool{}}
	coverage.visit(t, root, "", documents)

	if !coverage.covered["/services/*/volumes/[]/bind/create_host_path as a scalar"] {
		t.Error("the walk through the schema does not reach its deepest keys")
	}
	for _, key := range slices.Sorted(maps.Keys(coverage.covered)) {
		if !coverage.covered[key] {
			t.Errorf("testdata/every-key.txtar lacks %s", key)
		}
	}
}

func TestTheKeysThatTheFixtureLeavesOutAreRefused(t *testing.T) {
	for key, text := range refusedKeys {
		_, findings := stackOfOneFile(t, text).tryLoad(t, "compose.yaml")
		if !findings.Blocks() || !strings.Contains(findings[0].Message, "cannot check or gate") {
			t.Errorf("%s is no longer refused, so add it to testdata/every-key.txtar: %+v", key, findings)
		}
	}
}
