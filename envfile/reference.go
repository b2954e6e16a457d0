package envfile

import "strings"

// Lookup resolves a variable.
type Lookup func(name string) (value string, ok bool)

// Reference is a variable that Compose consults while it expands a text.
type Reference struct {
	Name      string
	Braced    bool
	Offset    int  // of its $
	Unset     bool // it has no value and no default, so Compose puts nothing in its place
	Defaulted bool // the default after :- or - takes its place
	Missing   bool // it is required with :? or ?, and has no value
}

// References lists the variables that expanding text consults, those in a default that applies included.
func References(text string, lookup Lookup) []Reference {
	var found []Reference
	for i := 0; i < len(text)-1; i++ {
		if text[i] != '$' {
			continue
		}
		if text[i+1] == '$' {
			i++
			continue
		}
		ref := Reference{Offset: i, Braced: text[i+1] == '{'}
		rest := strings.TrimPrefix(text[i+1:], "{")
		ref.Name = leadingName(rest)
		if ref.Name == "" {
			continue
		}
		value, set := lookup(ref.Name)
		operator, emptyIsUnset := "", false
		if ref.Braced {
			operator, emptyIsUnset = strings.CutPrefix(rest[len(ref.Name):], ":")
		}
		absent, wordApplies := !set || emptyIsUnset && value == "", false
		switch operator[:min(1, len(operator))] {
		case "-":
			ref.Defaulted, wordApplies = absent, absent
		case "+":
			wordApplies = !absent
		case "?":
			ref.Missing = absent
		default:
			ref.Unset = !set
		}
		found = append(found, ref)
		if ref.Braced && !wordApplies {
			i += closingBrace(text[i:])
		}
	}
	return found
}

// Expression returns the whole ${…} of a braced reference that was found in text.
func (r Reference) Expression(text string) string {
	return text[r.Offset : r.Offset+closingBrace(text[r.Offset:])+1]
}

func leadingName(text string) string {
	for i := range len(text) {
		c := text[i]
		if c != '_' && (c|0x20 < 'a' || c|0x20 > 'z') && (i == 0 || c < '0' || c > '9') {
			return text[:i]
		}
	}
	return text
}

func closingBrace(text string) int {
	depth := 0
	for i := range len(text) {
		switch text[i] {
		case '{':
			depth++
		case '}':
			depth--
			if depth == 0 {
				return i
			}
		}
	}
	return len(text) - 1
}
