package preflight

import (
	"strings"

	"switchgate/envfile"
	"switchgate/internal/finding"
	"switchgate/internal/secret"
)

// scrubWindow is how much of a secret's start is enough to know it by. A shorter secret
// may be an ordinary word, and blanking that in a message would give it away.
const scrubWindow = 12

// scrubber is the last line of defence. No rule prints a value, but a secret
// that was interpolated into a path or a name would show with it.
type scrubber struct{ starts map[string]bool }

func (d *Deployment) secrets() *scrubber {
	if d.scrubber != nil {
		return d.scrubber
	}
	s := &scrubber{starts: map[string]bool{}}
	d.scrubber = s
	for _, file := range append([]*envfile.File{d.Env}, d.Model.EnvFiles...) {
		for _, key := range file.Keys() {
			if value, _ := secretIn(key, file.Reveal(key)); len(value) >= scrubWindow && !secret.IsPlaceholder(value) && !secret.IsWeak(value) {
				s.starts[strings.ToLower(value[:scrubWindow])] = true
			}
		}
	}
	return s
}

func (d *Deployment) scrub(f finding.Finding) finding.Finding {
	for _, text := range []*string{&f.Message, &f.Fix, &f.File} {
		*text = d.secrets().clean(*text)
	}
	return f
}

// clean blanks from the start of a secret to the end of the word, which also covers one that was cut short or escaped.
func (s *scrubber) clean(text string) string {
	for i := 0; i+scrubWindow <= len(text) && len(s.starts) > 0; i++ {
		if s.starts[strings.ToLower(text[i:i+scrubWindow])] {
			_, rest, _ := strings.Cut(text[i+scrubWindow:], " ")
			return strings.TrimSpace(text[:i] + "*** " + s.clean(rest))
		}
	}
	return text
}
