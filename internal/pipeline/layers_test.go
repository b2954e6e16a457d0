// Package pipeline_test holds the code to the shape that docs/architecture.md describes.
package pipeline_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const root = "../.."

// sources parses the module's files, apart from its tests, by package path.
func sources(t *testing.T) map[string][]*ast.File {
	t.Helper()
	packages := map[string][]*ast.File{}
	err := filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		name := strings.TrimPrefix(filepath.Dir(path), root+"/")
		packages[name] = append(packages[name], file)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return packages
}

func importsOf(files []*ast.File) []string {
	var paths []string
	for _, file := range files {
		for _, spec := range file.Imports {
			path, _ := strconv.Unquote(spec.Path.Value) // The parser has checked it.
			paths = append(paths, strings.TrimPrefix(path, "switchgate/"))
		}
	}
	return paths
}

func TestDataFlowsOneWay(t *testing.T) {
	packages := sources(t)
	for importer, banned := range map[string][]string{
		"envfile":                        {"internal/release/bindmount"},
		"internal/pipeline/load/compose": {"internal/system/git", "internal/pipeline/compile"},
		"internal/pipeline/compile":      {"preflight", "internal/pipeline/observe"},
		"internal/pipeline/observe":      {"internal/pipeline/plan"},
		"internal/pipeline/plan":         {"os", "os/exec", "net", "context", "internal/pipeline/apply"},
		"internal/state":                 {"ufw", "nft"},
		"internal/status":                {"installer", "internal/pipeline/apply"},
	} {
		if packages[importer] == nil {
			t.Errorf("there is no package %s", importer)
		}
		for _, path := range importsOf(packages[importer]) {
			if slices.Contains(banned, path) {
				t.Errorf("%s imports %s", importer, path)
			}
		}
	}
}

// A finding that is made by hand could name a rule that the manual does not list.
func TestOnlyTheCatalogueNamesARule(t *testing.T) {
	var namers []string
	for name, files := range sources(t) {
		if slices.ContainsFunc(files, setsRuleField) {
			namers = append(namers, name)
		}
	}
	slices.Sort(namers)
	if want := []string{"internal/output/finding", "internal/output/rule"}; !slices.Equal(namers, want) {
		t.Errorf("the rule of a finding is set in %v, want only %v", namers, want)
	}
}

func setsRuleField(file *ast.File) bool {
	for node := range ast.Preorder(file) {
		switch node := node.(type) {
		case *ast.KeyValueExpr:
			if key, ok := node.Key.(*ast.Ident); ok && key.Name == "Rule" {
				return true
			}
		case *ast.AssignStmt:
			if field, ok := node.Lhs[0].(*ast.SelectorExpr); ok && field.Sel.Name == "Rule" {
				return true
			}
		}
	}
	return false
}
