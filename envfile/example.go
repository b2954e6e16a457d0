package envfile

import (
	"os"
	"path/filepath"
	"slices"
)

var exampleNames = []string{".env.example", "example.env", ".env.sample", ".env.template", ".env.dist", "env.example"}

// FindExample returns the first example env file in any of dirs, or nothing.
func FindExample(dirs ...string) string {
	for _, dir := range slices.Compact(dirs) {
		for _, name := range exampleNames {
			if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
				return filepath.Join(dir, name)
			}
		}
	}
	return ""
}
