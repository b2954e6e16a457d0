package compose

import (
	"bytes"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"switchgate/internal/output/rule"
	"switchgate/internal/pipeline/load/inputfile"
)

const notYAML = "the Compose file is not valid YAML: "

// yamlMistakes are known by a phrase of the parser's error.
var yamlMistakes = []struct{ phrase, cause, fix string }{
	{"tab character", "a tab is used for indentation", "Indent with spaces."},
	{"cannot start any token", "a line or value starts with a tab or with one of @ ` %", "Indent with spaces, and quote such a value."},
	{"unknown anchor", "an alias (*name) has no anchor (&name) above it", "Define the anchor first, or quote a value that starts with *."},
	{"escape", `a double-quoted value has an unknown \ escape`, "Use single quotes, or double the backslash."},
	{"quoted scalar", "a quote is never closed", "Close the quote."},
	{"control characters", "it holds a control character", "Remove the character."},
	{"max depth", "it is nested deeper than the limit of 100 levels", "Flatten it."},
	{"", "its indentation, brackets or quotes do not match", "Correct this line or the one before it. Quote a value that holds : or #."},
}

// reportBadYAML takes only the line and the kind of mistake from the error, whose text can quote the file.
func (l *loader) reportBadYAML(path string, data []byte, err error) {
	if !inputfile.IsUTF16(data) && l.reportBadText(path, data) {
		return
	}
	place, text := rule.Place{File: path}, err.Error()
	if lines := regexp.MustCompile(`line (\d+)`).FindAllStringSubmatch(text, -1); lines != nil {
		// The first line is where a construct starts, and the last where the parser gave up on it.
		if !strings.Contains(text, "quoted scalar") && !strings.Contains(text, "simple key") {
			lines = lines[len(lines)-1:]
		}
		place.Line, _ = strconv.Atoi(lines[0][1])
	}
	for _, mistake := range yamlMistakes {
		if strings.Contains(text, mistake.phrase) {
			l.fail(rule.ComposeSyntax, place, notYAML+mistake.cause, mistake.fix)
			return
		}
	}
}

// reportBadText looks for what editors and web pages leave in a file, and says whether it found any.
func (l *loader) reportBadText(path string, data []byte) bool {
	if cause, line, fix := inputfile.Unreadable(data); cause != "" {
		l.fail(rule.Encoding, rule.Place{File: path, Line: line}, "the Compose file "+cause, fix)
		return true
	}
	const noBreakSpace = "\u00a0"
	place := rule.Place{File: path}
	for line := range bytes.Lines(data) {
		place.Line++
		switch start := bytes.TrimLeft(line, " -"); {
		case !utf8.Valid(line):
			l.fail(rule.Encoding, place, "the Compose file is not UTF-8", "Save it as UTF-8.")
		case bytes.HasPrefix(start, []byte("#")):
			continue
		case bytes.HasPrefix(start, []byte(noBreakSpace)), bytes.Contains(start, []byte(":"+noBreakSpace)):
			l.fail(rule.ComposeSyntax, place, notYAML+"it has a no-break space, as text from a web page does", "Replace it with a plain space.")
		case bytes.HasPrefix(line, []byte("```")):
			l.fail(rule.ComposeSyntax, place, notYAML+"it still has a Markdown fence", "Remove the lines of backticks.")
		default:
			continue
		}
		return true
	}
	return false
}
