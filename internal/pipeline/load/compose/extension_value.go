package compose

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"switchgate/internal/output/rule"
)

// setting is a part of a service's merged x-switchgate, on its way to a type.
// Messages about it give its path and never its value.
type setting struct {
	log     *rule.Log
	model   *Model
	service string
	path    []string
	value   any
}

func (s setting) at(key string, value any) setting {
	s.path, s.value = append(slices.Clip(s.path), key), value
	return s
}

func (s setting) isSet() bool { return s.value != nil }

func (s setting) refuse(predicate, fix string) {
	var name strings.Builder
	for _, key := range s.path {
		if _, err := strconv.Atoi(key); err != nil {
			name.WriteString("." + rule.Name(key))
		}
	}
	place := s.model.Place(s.service, s.path...)
	if written := s.written(); written != nil && len(written.uses) == 1 && written.uses[0].Certain {
		place = place.WithKey(written.uses[0].Name)
		predicate += " (it comes from " + place.Key + ")"
	}
	s.log.Add(rule.Extension, place, name.String()[1:]+" of "+s.service+" "+predicate, fix)
}

func (s setting) written() *node {
	layers := s.model.find(definitionID{"services", s.service}, s.path)
	if layers == nil {
		return nil
	}
	return layers[len(layers)-1].value
}

// mapping returns a way to get at each key. With known keys given, any other is refused.
func (s setting) mapping(example string, known ...string) (get func(key string) setting, keys []string) {
	entries, ok := s.value.(map[string]any)
	if !ok && s.isSet() {
		s.refuse("must be a mapping", "Write it as in `"+example+"`.")
	}
	keys = slices.Sorted(maps.Keys(entries))
	for _, key := range keys {
		if known != nil && !slices.Contains(known, key) {
			s.at(key, nil).refuse("is an unknown key", unknownKeyFix(key, slices.Clone(known))+" The keys are "+strings.Join(known, ", ")+".")
		}
	}
	return func(key string) setting { return s.at(key, entries[key]) }, keys
}

func (s setting) list(example string) []setting {
	values, ok := s.value.([]any)
	if !ok && s.isSet() {
		s.refuse("must be a list", "Write it as in `"+example+"`.")
	}
	items := make([]setting, len(values))
	for i, value := range values {
		items[i] = s.at(strconv.Itoa(i), value)
	}
	return items
}

// text returns a scalar without padding, and nothing for any other value.
func (s setting) text() string {
	switch s.value.(type) {
	case string, int, bool:
		return strings.TrimSpace(fmt.Sprint(s.value))
	}
	return ""
}
