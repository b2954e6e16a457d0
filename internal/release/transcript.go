package release

import (
	"bytes"
	"encoding/json/jsontext"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"
)

const (
	newsInterval = 5 * time.Second
	maxCause     = 400
)

// transcript is Compose's output, which may hold secrets.
type transcript struct {
	mutex sync.Mutex
	text  bytes.Buffer
}

func (t *transcript) Write(data []byte) (int, error) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return t.text.Write(data)
}

func (t *transcript) String() string {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return t.text.String()
}

// announce reports how far the work has come, in numbers alone, until the result is called.
func (t *transcript) announce(doing string, progress func(string)) (stop func()) {
	began, done := time.Now(), make(chan struct{})
	var announcer sync.WaitGroup
	announcer.Go(func() {
		for ticks := time.Tick(newsInterval); ; {
			select {
			case <-done:
				return
			case <-ticks:
				progress(fmt.Sprintf("%s: %s%s so far", doing, headway(t.String()), time.Since(began).Round(time.Second)))
			}
		}
	})
	return func() {
		close(done)
		announcer.Wait()
	}
}

func headway(output string) string {
	// The first form is BuildKit's, and the second is the classic builder's.
	steps := regexp.MustCompile(`(?m)^(?:#\d+ \[[^\]]*?|Step )(\d{1,3}/\d{1,3})[\] ]`).FindAllStringSubmatch(output, -1)
	if len(steps) > 0 {
		return "step " + steps[len(steps)-1][1] + ", "
	}
	if layers := strings.Count(output, "Pulling fs layer"); layers > 0 {
		return fmt.Sprintf("%d of %d layers, ", strings.Count(output, "Pull complete"), layers)
	}
	return ""
}

// lastError returns the line in which Compose says why it stopped.
func (t *transcript) lastError() string {
	lines := strings.FieldsFunc(t.String(), func(r rune) bool { return r == '\n' || r == '\r' })
	for _, line := range slices.Backward(lines) {
		if line = strings.TrimSpace(line); line != "" {
			return line
		}
	}
	return ""
}

func isSeparator(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }

// censor hides each word of a line that is also in a value of the model, since any value may have a secret in it.
func (call invocation) censor(line string) string {
	hidden := map[string]bool{}
	for _, value := range slices.Concat(call.values(), call.env) {
		for word := range strings.FieldsFuncSeq(value, isSeparator) {
			hidden[strings.ToLower(word)] = true
		}
	}
	// A quoted value has escapes, whose last letters stick to the next word.
	line = regexp.MustCompile(`\\u[0-9a-fA-F]{4}|\\x[0-9a-fA-F]{2}|\\[a-z]|%[0-9A-F]{2}`).ReplaceAllString(line, " ")
	const longestPlainWord = 15
	line = regexp.MustCompile(`[\pL\pN]+`).ReplaceAllStringFunc(line, func(found string) string {
		if hidden[strings.ToLower(found)] || len(found) > longestPlainWord {
			return "…"
		}
		return found
	})
	// The punctuation between hidden words may be part of the secret too.
	line = regexp.MustCompile(`[^\pL\pN\s"'(]*…(?:[^\pL\pN]*…)*[^\pL\pN\s"'):,]*`).ReplaceAllString(line, "…")
	shown := []rune(strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, line))
	return string(shown[:min(len(shown), maxCause)])
}

// values lists the strings in the model that are not keys.
func (call invocation) values() []string {
	var values []string
	decoder := jsontext.NewDecoder(bytes.NewReader(call.model))
	for {
		token, err := decoder.ReadToken()
		if err != nil {
			return values
		}
		within, position := decoder.StackIndex(decoder.StackDepth())
		if isKey := within == '{' && position%2 == 1; token.Kind() == '"' && !isKey {
			values = append(values, token.String())
		}
	}
}
