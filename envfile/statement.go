package envfile

import (
	"strings"
	"unicode"
)

// blanks are the characters that Compose skips within a line.
const blanks = "\t\v\f\r \u0085\u00a0"

const byteOrderMark = '\uFEFF'

// statement is one assignment. The scanner only finds where each starts and ends, so that every
// problem has a line and none hides the next; the value is left to Compose's own parser.
type statement struct {
	line     int
	key      string
	value    string // as written, quotes included
	fromEnd  int    // how many bytes before the end of the text the value starts
	padded   bool   // blanks stand between = and the value
	bare     bool   // a key with no =
	trailing bool   // it follows a closing quote on the same line
	fault    fault
}

// fault is why Compose refuses a statement.
type fault struct{ problem, fix string }

func (s statement) quote() byte {
	if s.value != "" && (s.value[0] == '"' || s.value[0] == '\'') {
		return s.value[0]
	}
	return 0
}

type scanner struct {
	rest    string
	line    int
	midLine bool
}

func scan(text string) []statement {
	s := scanner{rest: strings.TrimPrefix(text, string(byteOrderMark)), line: 1}
	var all []statement
	for {
		s.take(len(s.rest) - len(strings.TrimLeftFunc(s.rest, unicode.IsSpace)))
		switch {
		case s.rest == "":
			return all
		case s.rest[0] == '#':
			s.takeLine()
		default:
			all = append(all, s.statement())
		}
	}
}

func (s *scanner) take(n int) string {
	taken := s.rest[:n]
	s.rest = s.rest[n:]
	if lines := strings.Count(taken, "\n"); lines > 0 {
		s.line, s.midLine = s.line+lines, false
	}
	return taken
}

func (s *scanner) takeLine() string {
	line, _, _ := strings.Cut(s.rest, "\n")
	return s.take(len(line))
}

func (s *scanner) takeBlanks() bool {
	return s.take(len(s.rest)-len(strings.TrimLeft(s.rest, blanks))) != ""
}

func (s *scanner) statement() statement {
	next := statement{line: s.line, trailing: s.midLine}
	if after, ok := strings.CutPrefix(s.rest, "export"); ok && strings.IndexAny(after[:min(1, len(after))], " \t\f\r\n") == 0 {
		s.take(len("export"))
		s.takeBlanks()
	}
	end := strings.IndexFunc(s.rest, func(r rune) bool { return !isKeyRune(r) })
	next.fault = keyFault(s.rest, end)
	if next.fault != (fault{}) {
		s.takeLine()
		return next
	}
	next.key = strings.TrimRightFunc(s.take(end), unicode.IsSpace)
	next.bare = s.rest[0] == '\n'
	if next.bare {
		return next
	}
	s.take(1)
	next.padded = s.takeBlanks()
	next.fromEnd = len(s.rest)
	if s.rest == "" || s.rest[0] != '"' && s.rest[0] != '\'' {
		next.value = s.takeLine()
	} else if end := closingQuote(s.rest); end > 0 {
		next.value, s.midLine = s.take(end+1), true
	} else {
		s.takeLine()
		next.fault = fault{"opens a quote that is never closed", "Close the quote."}
	}
	return next
}

func isKeyRune(r rune) bool {
	return unicode.IsLetter(r) || unicode.IsNumber(r) || strings.ContainsRune("_.-[]"+blanks, r)
}

// keyFault judges the key that ends at text[end].
func keyFault(text string, end int) fault {
	const fix = "Write the line as KEY=value, or start it with # to make it a comment. Quote a value that spans lines."
	switch {
	case end < 0:
		return fault{"has no =", fix}
	case strings.HasPrefix(text[end:], string(byteOrderMark)):
		return fault{"holds a byte-order mark, as when two files are joined", "Remove the invisible character at the start of the line."}
	case !strings.ContainsRune("=:\n", rune(text[end])):
		return fault{"has a character that no key may hold before its =", fix}
	case strings.Contains(strings.TrimRightFunc(text[:end], unicode.IsSpace), " "):
		return fault{"has a space in its key", fix}
	case end == 0 && text[0] != '\n':
		return fault{"has no key", fix}
	}
	return fault{}
}

func closingQuote(text string) int {
	for i := 1; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case text[0]:
			return i
		}
	}
	return -1
}
