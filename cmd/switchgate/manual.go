//go:build manual

package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
)

// With this tag the program only writes its man pages and completions, under its one argument.
// So they come from the real commands, and no release binary carries the generator.
func init() {
	if len(os.Args) != 2 {
		log.Fatal("usage: go run -tags manual ./cmd/switchgate DIRECTORY")
	}
	if err := errors.Join(writeManPages(filepath.Join(os.Args[1], "man", "man1")), writeCompletions(os.Args[1])); err != nil {
		log.Fatal(err)
	}
	os.Exit(0)
}

func writeManPages(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	root := new(app).rootCommand()
	root.DisableAutoGenTag = true
	if err := doc.GenManTree(root, &doc.GenManHeader{Source: "switchgate", Manual: "switchgate manual"}, dir); err != nil {
		return err
	}
	for _, link := range linkNames {
		if err := os.WriteFile(filepath.Join(dir, link+".1"), []byte(".so man1/switchgate-"+link+".1\n"), 0o644); err != nil {
			return err
		}
	}
	return nil
}

// shell is one kind of completion script.
type shell struct {
	path     string // with %s for the command's name
	request  string // how cobra's script asks the typed command for candidates
	generate func(*cobra.Command, io.Writer) error
}

var shells = []shell{
	{"bash-completion/completions/%s", "${words[0]} __complete", func(c *cobra.Command, w io.Writer) error { return c.GenBashCompletionV2(w, true) }},
	{"fish/vendor_completions.d/%s.fish", "$args[1] __complete", func(c *cobra.Command, w io.Writer) error { return c.GenFishCompletion(w, true) }},
	{"zsh/site-functions/_%s", "${words[1]} __complete", (*cobra.Command).GenZshCompletion},
}

func writeCompletions(dir string) error {
	var failures []error
	for _, s := range shells {
		failures = append(failures, s.write(dir, "switchgate", s.request))
		// A link would take __complete for an argument of its own command.
		for _, link := range linkNames {
			failures = append(failures, s.write(dir, link, "switchgate __complete "+link))
		}
	}
	return errors.Join(failures...)
}

func (s shell) write(dir, name, request string) error {
	var script bytes.Buffer
	if err := s.generate(&cobra.Command{Use: name}, &script); err != nil {
		return err
	} else if !bytes.Contains(script.Bytes(), []byte(s.request)) {
		return fmt.Errorf("cobra's script no longer has %q", s.request)
	}
	path := filepath.Join(dir, fmt.Sprintf(s.path, name))
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, bytes.ReplaceAll(script.Bytes(), []byte(s.request), []byte(request)), 0o644)
}
