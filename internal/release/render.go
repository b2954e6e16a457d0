package release

import (
	"bytes"
	jsonv1 "encoding/json"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"switchgate/internal/pipeline/load/compose"
)

// render writes a project as a Compose file that every version of Compose reads back as the same model.
// Extensions are left out.
func render(project *types.Project) ([]byte, error) {
	marshalled, err := json.Marshal(project, jsonv1.DefaultOptionsV1(), json.WithMarshalers(composeSpellings))
	var tree any
	if err == nil {
		decoder := jsonv1.NewDecoder(bytes.NewReader(marshalled))
		decoder.UseNumber()
		err = decoder.Decode(&tree)
	}
	if err == nil {
		marshalled, err = jsonv1.MarshalIndent(escapeDollars(tree), "", " ")
	}
	if err != nil {
		return nil, errors.New("the Compose model cannot be written out") // the library's error may quote a value
	}
	return escapeForYAML(marshalled), nil
}

// composeSpellings covers each type whose own JSON some version of Compose refuses, or reads as something else.
var composeSpellings = json.JoinMarshalers(
	spelledAs(spellFileMode),
	spelledAs(spellBytes),
	spelledAs(spellResource),
	spelledAs(spellUlimit),
	spelledAs(spellWeightDevice),
	spelledAs(spellThrottleDevice),
	spelledAs(spellDeviceRequest),
	spelledAs(spellBind),
	spelledAs(spellHosts),
	spelledAs(spellSSH),
	spelledAs(spellTrigger),
	spelledAs(spellConfig),
	spelledAs(spellSecret),
	spelledAs(spellMapping[types.Labels]),
	spelledAs(spellMapping[types.Mapping]),
	spelledAs(spellVariables),
)

// spelledAs writes each T as what spell returns for it, which must be of another type.
func spelledAs[T any](spell func(T) any) *json.Marshalers {
	return json.MarshalToFunc(func(encoder *jsontext.Encoder, value T) error {
		return json.MarshalEncode(encoder, spell(value))
	})
}

// spellFileMode gives a number, since Compose 2.26 takes the string "0755" for decimal.
func spellFileMode(mode types.FileMode) any { return int64(mode) }

// spellBytes gives a number, since Compose 2.26 refuses the string "-1".
func spellBytes(size types.UnitBytes) any { return int64(size) }

// spellResource quotes the one size that the schema allows only as a string.
func spellResource(resource types.Resource) any {
	type fields types.Resource
	return struct {
		fields
		Memory int64 `json:"memory,omitzero,string"`
	}{fields(resource), int64(resource.MemoryBytes)}
}

// spellUlimit keeps a limit of zero.
func spellUlimit(limit types.UlimitsConfig) any {
	if limit.Single != 0 {
		return limit.Single
	}
	return map[string]int{"soft": limit.Soft, "hard": limit.Hard}
}

// spellWeightDevice gives the schema's keys, where the library gives the names of its fields.
func spellWeightDevice(device types.WeightDevice) any {
	return map[string]any{"path": device.Path, "weight": device.Weight}
}

// spellThrottleDevice does the same for a limit on a device's rate.
func spellThrottleDevice(device types.ThrottleDevice) any {
	return map[string]any{"path": device.Path, "rate": device.Rate}
}

// spellDeviceRequest keeps a count of zero, since no count means every device.
// It also keeps an empty list of capabilities, since a reservation must have the key.
func spellDeviceRequest(request types.DeviceRequest) any {
	type fields types.DeviceRequest
	spelling := struct {
		fields
		Capabilities []string           `json:"capabilities,omitzero"`
		Count        *types.DeviceCount `json:"count,omitzero"`
	}{fields: fields(request), Capabilities: request.Capabilities}
	if request.Count != 0 || len(request.IDs) == 0 {
		spelling.Count = &request.Count
	}
	return spelling
}

// spellBind states create_host_path unless the user left it to Compose, whose versions differ in its default.
func spellBind(bind types.ServiceVolumeBind) any {
	type fields types.ServiceVolumeBind
	spelling := struct {
		fields
		CreateHostPath *bool `json:"create_host_path,omitzero"`
	}{fields: fields(bind)}
	if !compose.LeavesCreationToCompose(bind) {
		spelling.CreateHostPath = new(bool(bind.CreateHostPath))
	}
	return spelling
}

// spellHosts keeps each host's addresses in the user's order, which the library would sort.
func spellHosts(hosts types.HostsList) any {
	var entries []string
	for _, host := range slices.Sorted(maps.Keys(hosts)) {
		for _, address := range hosts[host] {
			entries = append(entries, host+"="+address)
		}
	}
	return entries
}

// spellSSH gives null for a key that the agent holds, since Compose takes an empty path for the project's directory.
func spellSSH(keys types.SSHConfig) any {
	paths := map[string]any{}
	for _, key := range keys {
		paths[key.ID] = nil
		if key.Path != "" {
			paths[key.ID] = key.Path
		}
	}
	return paths
}

// spellTrigger leaves out the empty hook that the library adds to a watch rule.
func spellTrigger(trigger types.Trigger) any {
	type fields types.Trigger
	return struct {
		fields
		Exec types.ServiceHook `json:"exec,omitzero"`
	}{fields(trigger), trigger.Exec}
}

// spellConfig gives the content only of a config that has no other source. There it is needed even if it is empty.
func spellConfig(config types.ConfigObjConfig) any {
	spelling := struct {
		types.FileObjectConfig
		Content *string `json:"content,omitzero"`
	}{FileObjectConfig: types.FileObjectConfig(config)}
	if config.File == "" && config.Environment == "" && !config.External {
		spelling.Content = &config.Content
	}
	return spelling
}

// spellSecret leaves out the content, as the library does, and lets the other spellings reach the labels.
func spellSecret(secret types.SecretConfig) any {
	secret.Content = ""
	return types.FileObjectConfig(secret)
}

// spellMapping treats labels and the like as variables that all have a value.
func spellMapping[M ~map[string]string](mapping M) any {
	return types.Mapping(mapping).ToMappingWithEquals()
}

// spellVariables gives the list form if a name starts with x-, since Compose takes such a key for an extension.
func spellVariables(variables types.MappingWithEquals) any {
	names := slices.Sorted(maps.Keys(variables))
	if !slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, "x-") }) {
		return map[string]*string(variables)
	}
	var entries []string
	for _, name := range names {
		if value := variables[name]; value != nil {
			entries = append(entries, name+"="+*value)
		} else {
			entries = append(entries, name)
		}
	}
	return entries
}

// escapeDollars keeps values from being interpolated a second time. Compose does not interpolate keys.
func escapeDollars(node any) any {
	switch node := node.(type) {
	case string:
		return strings.ReplaceAll(node, "$", "$$")
	case []any:
		for i, item := range node {
			node[i] = escapeDollars(item)
		}
	case map[string]any:
		for key, value := range node {
			node[key] = escapeDollars(value)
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
