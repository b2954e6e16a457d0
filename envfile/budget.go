package envfile

import (
	"io"
	"strings"

	"github.com/sirupsen/logrus"
)

// compose-go logs whatever follows a $ in a value, which may be half of a password.
func init() { logrus.SetOutput(io.Discard) }

// Budget is how many bytes of text may still be read or produced. It stops
// a few lines that each double a variable from filling the memory.
type Budget struct{ Left int }

// Spend takes n bytes, and reports whether they were there.
func (b *Budget) Spend(n int) bool {
	b.Left -= n
	return !b.Exceeded()
}

// Exceeded reports whether the budget is overdrawn.
func (b *Budget) Exceeded() bool { return b.Left < 0 }

// SpendOnExpanding pays for Compose's way of expanding text: it reads the rest of the line again after each ${…}.
func (b *Budget) SpendOnExpanding(text string) bool {
	for line := range strings.Lines(text) {
		if references := strings.Count(line, "${"); references > 1 {
			b.Spend((references - 1) * len(line) / 2)
		}
	}
	return !b.Exceeded()
}

// Meter returns a lookup that pays for each value, and gives empty ones once the budget is overdrawn.
func (b *Budget) Meter(lookup Lookup) Lookup {
	return func(name string) (string, bool) {
		value, ok := lookup(name)
		if !b.Spend(len(value)) {
			return "", ok
		}
		return value, ok
	}
}
