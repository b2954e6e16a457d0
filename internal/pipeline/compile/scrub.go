package compile

import (
	"slices"
	"strings"

	"switchgate/envfile"
	"switchgate/internal/output/finding"
	"switchgate/internal/secret"
)

const (
	// minScrubbed is the length below which a secret may be an ordinary word. Blanking that in a message would give it away.
	minScrubbed = 12
	// telltale is how much of a longer secret's start is enough to know it by.
	telltale = 20
)

// scrubber is the last line of defence. No rule prints a value, but a secret that was interpolated
// into a path or a name would show with it. It holds each telltale by its start in lower case.
type scrubber map[string][]string

func (d *Deployment) secrets() scrubber {
	if d.scrubber != nil {
		return d.scrubber
	}
	d.scrubber = scrubber{}
	for _, file := range append([]*envfile.File{d.Env}, d.Model.EnvFiles...) {
		for _, key := range file.Keys() {
			value := secret.Part(key, file.Reveal(key))
			if len(value) >= minScrubbed && !secret.IsPlaceholder(value) && !secret.IsWeak(value) {
				start := strings.ToLower(value[:minScrubbed])
				d.scrubber[start] = append(d.scrubber[start], value[:min(len(value), telltale)])
			}
		}
	}
	return d.scrubber
}

func (d *Deployment) scrub(f finding.Finding) finding.Finding {
	for _, text := range []*string{&f.Message, &f.Fix, &f.File, &f.Waiver} {
		*text = d.secrets().clean(*text)
	}
	return f
}

// find returns where the first secret starts in text, or -1. One that an ellipsis cuts short counts too.
func (s scrubber) find(text string) int {
	for i := 0; i+minScrubbed <= len(text) && len(s) > 0; i++ {
		if slices.ContainsFunc(s[strings.ToLower(text[i:i+minScrubbed])], func(known string) bool {
			seen := text[i:min(len(text), i+len(known)+len("..."))]
			return strings.EqualFold(seen[:min(len(seen), len(known))], known) || strings.Contains(seen, "...")
		}) {
			return i
		}
	}
	return -1
}

// clean blanks from the start of each secret to the end of its word.
func (s scrubber) clean(text string) string {
	i := s.find(text)
	if i < 0 {
		return text
	}
	_, rest, _ := strings.Cut(text[i+minScrubbed:], " ")
	return strings.TrimSpace(text[:i] + "*** " + s.clean(rest))
}

// HoldsSecret reports whether text has one of the stack's secrets in it.
func (d *Deployment) HoldsSecret(text string) bool { return d.secrets().find(text) >= 0 }
