package compose

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/format"
	"github.com/compose-spec/compose-go/v2/types"

	"switchgate/internal/output/rule"
)

// explain finds out in our own words why compose-go failed, since its errors quote values.
func (l *loader) explain(err error, model *Model) {
	for _, id := range slices.SortedFunc(maps.Keys(l.layers), definitionID.compare) {
		if id.section != "services" {
			continue
		}
		for _, item := range model.items(id, "ports") {
			if _, err := types.ParsePortConfig(item.text); err != nil && item.kind != kindMapping {
				l.badItem(id.name, item, "a port", "[ADDRESS:]HOST_PORT:CONTAINER_PORT[/udp], with ports from 1 to 65535")
			}
		}
		for _, item := range model.items(id, "volumes") {
			if _, err := format.ParseVolume(item.text); err != nil && item.kind != kindMapping {
				l.badItem(id.name, item, "a volume", "SOURCE:TARGET[:ro], with no empty part")
			}
		}
	}
	if l.Findings.Blocks() {
		return
	}
	// Most errors name an attribute. Only the part of that name which is also in the files is used.
	for _, match := range regexp.MustCompile(`\b(services|networks|volumes|secrets|configs)[.\[]([\w.\[\]-]+)`).FindAllStringSubmatch(err.Error(), -1) {
		keys := strings.FieldsFunc(match[2], func(r rune) bool { return r == '.' || r == '[' || r == ']' })
		if len(keys) == 0 || l.layers[definitionID{match[1], keys[0]}] == nil {
			continue
		}
		id, name := definitionID{match[1], keys[0]}, match[1]+"."+rule.Name(keys[0])
		for i := 1; i < len(keys) && model.find(id, keys[1:i+1]) != nil; i++ {
			name += "." + rule.Name(keys[i])
		}
		l.Add(rule.ComposeModel, model.place(id, keys[1:]), name+" has a value that Compose does not accept", modelFix)
		return
	}
	l.Add(rule.ComposeModel, rule.Place{File: l.roots[0].file}, "Compose cannot build a model from these files", modelFix)
}

const modelFix = "Correct it. `docker compose config --quiet` gives Compose's own reason, which may quote a secret."

func (l *loader) badItem(service string, item *node, what, form string) {
	place, cause := item.place(), ""
	place.Service = rule.Name(service)
	var names []string
	for _, use := range item.uses {
		if use.Certain {
			names = append(names, rule.Name(use.Name))
		}
	}
	if len(names) > 0 {
		cause = " with the value of " + strings.Join(names[:min(len(names), 4)], " and ")
	}
	if len(names) == 1 {
		place.Key = names[0]
	}
	l.Add(rule.ComposeModel, place, place.Service+" has "+what+" that is not valid"+cause, "Write it as "+form+".")
}
