// Package report prints findings, for people and for tools.
package report

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/term"

	"switchgate/internal/output/finding"
	"switchgate/internal/output/printable"
)

// style is an ANSI attribute.
type style string

const (
	bold   style = "1"
	faint  style = "2"
	red    style = "1;31"
	green  style = "1;32"
	yellow style = "1;33"
)

// painter colours text, or leaves it alone.
type painter bool

func painterFor(w io.Writer) painter {
	file, ok := w.(*os.File)
	return painter(ok && term.IsTerminal(int(file.Fd())) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb")
}

func (p painter) paint(s style, text string) string {
	if !p {
		return text
	}
	return "\x1b[" + string(s) + "m" + text + "\x1b[0m"
}

// Findings prints findings for a person, grouped by file, the errors of each first.
func Findings(w io.Writer, findings finding.List) {
	var files []string
	byFile := map[string]finding.List{}
	for _, f := range findings {
		if byFile[f.File] == nil {
			files = append(files, f.File)
		}
		byFile[f.File] = append(byFile[f.File], f)
	}
	var out strings.Builder
	p, dir := painterFor(w), workingDir()
	for i, file := range files {
		if i > 0 {
			out.WriteString("\n")
		}
		name := printable.Text(relative(dir, file))
		for _, errors := range []bool{true, false} {
			for _, f := range byFile[file] {
				if (f.Severity == finding.Error) == errors {
					p.finding(&out, name, f)
				}
			}
		}
	}
	_, _ = io.WriteString(w, out.String()) // a closed pipe leaves nobody to tell
}

// finding starts with FILE:LINE, which terminals and editors follow.
func (p painter) finding(out *strings.Builder, file string, f finding.Finding) {
	if f.Line > 0 {
		file = fmt.Sprintf("%s:%d", file, f.Line)
	}
	if f.File != "" {
		out.WriteString(p.paint(bold, file+":") + " ")
	}
	accepted := f.Waiver != ""
	colour := yellow
	if f.Severity == finding.Error {
		colour = red
	} else if accepted {
		colour = faint
	}
	fmt.Fprintf(out, "%s %s %s\n", p.paint(colour, string(f.Severity)+":"), f.Message, p.paint(faint, "["+f.Rule+"]"))
	if f.Fix != "" && !accepted {
		fmt.Fprintf(out, "  fix: %s\n", strings.ReplaceAll(f.Fix, "\n", "\n    "))
	}
}

// Verdict prints the last line of a check.
func Verdict(w io.Writer, findings finding.List) {
	var errors, warnings, accepted int
	for _, f := range findings {
		switch {
		case f.Waiver != "":
			accepted++
		case f.Severity == finding.Error:
			errors++
		default:
			warnings++
		}
	}
	verdict := painterFor(w).paint(green, "Passed:")
	if errors > 0 {
		verdict = painterFor(w).paint(red, "Failed:")
	}
	fmt.Fprintf(w, "%s %s, %s", verdict, count(errors, "error"), count(warnings, "warning"))
	if accepted > 0 {
		fmt.Fprintf(w, ", %d accepted", accepted)
	}
	fmt.Fprintln(w, ".")
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

func workingDir() string {
	dir, _ := os.Getwd() // without one, paths stay absolute
	return dir
}

// relative shortens a path that lies below dir.
func relative(dir, path string) string {
	if short, err := filepath.Rel(dir, path); err == nil && filepath.IsLocal(short) {
		return short
	}
	return path
}
