package envfile

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/compose-spec/compose-go/v2/dotenv"
	"github.com/compose-spec/compose-go/v2/template"

	"switchgate/internal/output/finding"
	"switchgate/internal/output/rule"
	"switchgate/internal/pipeline/load/inputfile"
)

// MaxBytes limits an env file, and also the text that its variables expand to.
const MaxBytes = 1 << 20

// maxFindings bounds what is said about a file that is no env file at all.
const maxFindings = 1000

// Scope is what the variables in an env file see besides its earlier keys. Either part may be nil.
type Scope struct {
	Before Lookup // wins over the file's keys
	After  Lookup // loses to them
}

type parser struct {
	rule.Log
	file   *File
	scope  Scope
	budget Budget
}

// Parse reads data as Compose does. It leaves out each line that Compose would refuse, and reports it.
// The file is nil if nothing could be read.
func Parse(path string, data []byte, scope Scope) (*File, finding.List) {
	p := parser{file: &File{Path: path, Exists: true}, scope: scope, budget: Budget{MaxBytes}}
	if cause, line, fix := inputfile.Unreadable(data); cause != "" {
		p.Add(rule.Encoding, rule.Place{File: path, Line: line}, "the env file "+cause, fix)
		return nil, p.Findings
	}
	if !bytes.Contains(data, []byte("\n")) && bytes.Contains(bytes.TrimRight(data, "\r"), []byte("\r")) {
		p.Add(rule.Encoding, rule.Place{File: path, Line: 1},
			"the env file's lines end in CR alone, so Compose reads them as one line", "Save it with LF or CRLF line endings.")
		return nil, p.Findings
	}
	var previous statement
	for _, s := range scan(string(data)) {
		if s.trailing {
			p.Add(rule.EnvSurprise, p.place(previous),
				fmt.Sprintf("the value of %s ends at its closing quote, and Compose does not add the text after it", rule.Name(previous.key)),
				"Put the whole value in one pair of quotes, and write a quote inside it with a backslash.")
		}
		p.read(s)
		if p.budget.Exceeded() {
			p.Add(rule.InputLimit, rule.Place{File: path, Line: s.line},
				"the env file's variables expand to more than the limit of 1 MiB", "Use fewer or shorter ${…} references.")
			return nil, p.Findings
		}
		if len(p.Findings) > maxFindings {
			if p.Findings.Blocks() {
				p.Add(rule.InputLimit, rule.Place{File: path, Line: s.line},
					"the env file has more than the limit of 1,000 problems, so the rest is not read", "Check that this is the right file.")
				return nil, p.Findings
			}
			p.Findings = p.Findings[:maxFindings/10] // only warnings, and the first ones say enough
		}
		previous = s
	}
	return p.file, p.Findings
}

// ParseRaw reads data as Compose reads an env_file with `format: raw`: no quotes, no variables.
func ParseRaw(path string, data []byte, scope Scope) *File {
	file, number := &File{Path: path, Exists: true}, 0
	for line := range strings.Lines(strings.TrimPrefix(string(data), string(byteOrderMark))) {
		number++
		line = strings.TrimSuffix(strings.TrimSuffix(strings.TrimLeft(line, blanks), "\n"), "\r")
		key, value, assigned := strings.Cut(line, "=")
		if !assigned {
			value, assigned = scope.Before.find(key)
		}
		if assigned && key != "" && key[0] != '#' {
			file.set(key, value, number)
		}
	}
	return file
}

func (l Lookup) find(name string) (string, bool) {
	if l == nil {
		return "", false
	}
	return l(name)
}

func (p *parser) lookup(name string) (string, bool) {
	if value, ok := p.scope.Before.find(name); ok {
		return value, true
	}
	if value, ok := p.file.Lookup(name); ok {
		return value.Reveal(), true
	}
	return p.scope.After.find(name)
}

// place names the key only where it is surely one, and not the rest of a value.
func (p *parser) place(s statement) rule.Place {
	place := rule.Place{File: p.file.Path, Line: s.line}
	if s.key == "" || s.bare || s.trailing {
		return place
	}
	return place.WithKey(s.key)
}

func (p *parser) read(s statement) {
	switch {
	case s.fault != fault{}:
		p.Add(rule.EnvSyntax, p.place(s), fmt.Sprintf("line %d %s", s.line, s.fault.problem), s.fault.fix)
	case s.bare:
		if value, ok := p.scope.Before.find(s.key); ok {
			p.file.set(s.key, value, s.line)
		} else if !s.trailing {
			p.Add(rule.EnvSurprise, p.place(s), fmt.Sprintf("line %d has no =, so it sets nothing", s.line),
				"Write it as KEY=value. If it continues the line above, quote the whole value.")
		}
	case s.quote() == '\'' || p.budget.SpendOnExpanding(s.value):
		p.assign(s)
	}
}

func (p *parser) assign(s statement) {
	var unset []string
	parsed, err := dotenv.UnmarshalWithLookup("_= "+s.value, dotenv.LookupFn(p.budget.Meter(func(name string) (string, bool) {
		value, ok := p.lookup(name)
		if !ok {
			unset = append(unset, name)
		}
		return value, ok
	})))
	place := p.place(s)
	subject := fmt.Sprintf("the value on line %d", s.line)
	if place.Key != "" {
		subject = "the value of " + place.Key
	}
	_, required := errors.AsType[*template.MissingRequiredError](err)
	switch value := parsed["_"]; {
	case required:
		p.Add(rule.EnvSyntax, place, subject+" requires a variable that has no value", "Set that variable on an earlier line.")
	case err != nil:
		p.Add(rule.EnvSyntax, place, subject+" holds a ${ that starts no valid variable", keepDollarFix)
	case !utf8.ValidString(value):
		p.Add(rule.Encoding, place, subject+" is not UTF-8", "Save the file as UTF-8.")
	default:
		if !s.trailing {
			p.reportSurprises(s, value, unset)
		}
		p.file.set(s.key, value, s.line)
	}
}
