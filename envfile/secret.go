package envfile

import (
	"fmt"
	"io"
)

const redacted = "[redacted]"

// Secret is a value that no formatting or encoding shows. The zero Secret is empty.
type Secret struct {
	// fmt cannot call Format on an unexported field of another struct, and then prints this as an address.
	value *string
}

// NewSecret wraps value.
func NewSecret(value string) Secret { return Secret{&value} }

// Reveal returns the value.
func (s Secret) Reveal() string {
	if s.value == nil {
		return ""
	}
	return *s.value
}

// Format prints a fixed word for every verb.
func (Secret) Format(state fmt.State, _ rune) { _, _ = io.WriteString(state, redacted) }

// MarshalText gives JSON and YAML the same fixed word.
func (Secret) MarshalText() ([]byte, error) { return []byte(redacted), nil }
