// Package templates renders the units and service configuration that switchgate writes.
//
// Users' text reaches a template only as a parsed type, or through a function here that keeps it inert.
package templates

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"strings"
	"text/template"
)

//go:embed files
var files embed.FS

const (
	lowerAndDigits = "abcdefghijklmnopqrstuvwxyz0123456789"
	upper          = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
)

func render[T any](name string, data T) ([]byte, error) {
	parsed, err := template.New(name).Funcs(template.FuncMap{
		"literal":  literalPattern,
		"hostPort": madeOf(lowerAndDigits + upper + "._-:"),
		"domain":   madeOf(lowerAndDigits + "._-"),
	}).ParseFS(files, "files/"+name)
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	err = parsed.Execute(&text, data)
	return text.Bytes(), err
}

// literalPattern spells every byte in hex, which neither nginx nor PCRE can take for syntax.
func literalPattern(text string) string {
	var pattern strings.Builder
	for _, b := range []byte(text) {
		fmt.Fprintf(&pattern, `\x%02x`, b)
	}
	return pattern.String()
}

func madeOf(alphabet string) func(string) (string, error) {
	return func(text string) (string, error) {
		if text == "" || text[0] == '-' || strings.Trim(text, alphabet) != "" {
			return "", errors.New("a name holds a character that cannot be written into a configuration file")
		}
		return text, nil
	}
}
