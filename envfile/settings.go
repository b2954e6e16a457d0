package envfile

import (
	"errors"
	"os"
	"reflect"
	"slices"
	"sync"

	"github.com/kelseyhightower/envconfig"
)

// processEnvironment guards the process's variables, which are all that envconfig can read.
var processEnvironment sync.Mutex

// Problem is a setting that Decode could not fill.
type Problem struct {
	Key     string
	Want    string // the field's `desc` tag
	Missing bool   // unset or empty, as opposed to malformed
}

// Decode fills the struct that settings points to, and returns every key that is missing or malformed.
// Each field has the tags `envconfig:"KEY"` and `desc:"what a value must be"`, and is required
// unless it has `optional:"true"` or a `default`. Values pass through the process's environment,
// so no field may be a secret.
func (f *File) Decode(settings any) []Problem {
	var problems []Problem
	fields := reflect.VisibleFields(reflect.TypeOf(settings).Elem())
	values := map[string]string{}
	for _, field := range fields {
		key := field.Tag.Get("envconfig")
		values[key] = f.Reveal(key)
		if values[key] == "" && field.Tag.Get("optional") == "" && field.Tag.Get("default") == "" {
			problems = append(problems, Problem{key, field.Tag.Get("desc"), true})
		}
	}
	WithProcessEnvironment(values, func() {
		// envconfig stops at the first bad value, and its error quotes it: take the key, drop the value, go again.
		for range fields {
			failure, failed := errors.AsType[*envconfig.ParseError](envconfig.Process("", settings))
			if !failed {
				return
			}
			i := slices.IndexFunc(fields, func(field reflect.StructField) bool { return field.Name == failure.FieldName })
			problems = append(problems, Problem{Key: failure.KeyName, Want: fields[i].Tag.Get("desc")})
			setOrUnset(failure.KeyName, "", false)
		}
	})
	return problems
}

// WithProcessEnvironment runs a library that reads the process's variables with these in place,
// the empty ones unset, and then restores what was there.
func WithProcessEnvironment(values map[string]string, run func()) {
	processEnvironment.Lock()
	defer processEnvironment.Unlock()
	for key, value := range values {
		before, wasSet := os.LookupEnv(key)
		defer setOrUnset(key, before, wasSet)
		setOrUnset(key, value, value != "")
	}
	run()
}

func setOrUnset(key, value string, set bool) {
	_ = os.Unsetenv(key)
	// An escape can put a NUL in a value, which the environment cannot hold. A blank is as malformed.
	if set && os.Setenv(key, value) != nil {
		_ = os.Setenv(key, " ")
	}
}
