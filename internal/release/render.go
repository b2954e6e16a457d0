package release

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
)

// render writes a project as a Compose file that every version of Compose reads back as the same model.
func render(project *types.Project) ([]byte, error) {
	bare := *project
	bare.Extensions = nil
	marshalled, err := bare.MarshalJSON()
	var tree any
	if err == nil {
		decoder := json.NewDecoder(bytes.NewReader(marshalled))
		decoder.UseNumber()
		err = decoder.Decode(&tree)
	}
	if err == nil {
		marshalled, err = json.MarshalIndent(literal(tree), "", " ")
	}
	if err != nil {
		return nil, errors.New("the Compose model cannot be written out") // the library's error may quote a value
	}
	return escapeForYAML(marshalled), nil
}

// literal keeps values from being interpolated a second time, and spells out a default that Compose has changed.
func literal(node any) any {
	switch node := node.(type) {
	case string:
		return strings.ReplaceAll(node, "$", "$$")
	case []any:
		for i, item := range node {
			node[i] = literal(item)
		}
	case map[string]any:
		if bind, ok := node["bind"].(map[string]any); ok && node["type"] == types.VolumeTypeBind && bind["create_host_path"] == nil {
			bind["create_host_path"] = true
		}
		for key, value := range node {
			node[key] = literal(value)
		}
	}
	return node
}

// escapeForYAML escapes the few characters that JSON allows bare, and that YAML refuses or takes for a line break.
func escapeForYAML(text []byte) []byte {
	var escaped bytes.Buffer
	for _, r := range string(text) {
		if r >= 0x7f && r <= 0x9f || r == 0xfeff || r == 0xfffe || r == 0xffff {
			fmt.Fprintf(&escaped, `\u%04x`, r)
		} else {
			escaped.WriteRune(r)
		}
	}
	return escaped.Bytes()
}
