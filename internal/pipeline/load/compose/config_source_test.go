package compose

import "testing"

func TestAConfigHasExactlyOneSource(t *testing.T) {
	for definition, accepted := range map[string]bool{
		"{environment: TEXT}":                 true,
		"{environment: TEXT, content: other}": false,
		"{environment: TEXT, file: ./other}":  false,
	} {
		_, model, findings := load(t, `
-- .env --
TEXT=words
-- compose.yaml --
services: {app: {image: app, configs: [text]}}
configs: {text: `+definition+"}")
		if findings.Blocks() == accepted {
			t.Errorf("%s: want accepted=%t, got %+v", definition, accepted, findings)
		} else if accepted && model.Project.Configs["text"].Content != "words" {
			t.Errorf("%s has lost its content", definition)
		}
	}
}
