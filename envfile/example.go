package envfile

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

var (
	exampleSuffixes = []string{".example", ".sample", ".template", ".dist"}
	exampleNames    = []string{".env.example", "example.env", ".env.sample", ".env.template", ".env.dist", "env.example", "sample.env"}
)

// IsExampleName reports whether a file's name marks it as an example, as in .env.example.full.
func IsExampleName(name string) bool {
	return slices.ContainsFunc(exampleSuffixes, func(suffix string) bool { return strings.Contains(name+".", suffix+".") })
}

// NamedExample returns the example that is named after an env file, as db.env.example is, or nothing.
func NamedExample(envFile string) string {
	for _, suffix := range exampleSuffixes {
		if exists(envFile + suffix) {
			return envFile + suffix
		}
	}
	return ""
}

// FindExample returns the example of a stack's own env file, from beside it or from otherDirs, or nothing.
func FindExample(envFile string, otherDirs ...string) string {
	if path := NamedExample(envFile); path != "" {
		return path
	}
	for _, dir := range slices.Compact(append([]string{filepath.Dir(envFile)}, otherDirs...)) {
		for _, name := range exampleNames {
			if path := filepath.Join(dir, name); exists(path) {
				return path
			}
		}
	}
	return ""
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
