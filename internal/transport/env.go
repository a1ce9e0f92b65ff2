package transport

import (
	"os"
	"strings"
)

// An Env reads environment variables. Nil means [os.Getenv].
type Env func(name string) string

// First returns the first of the variables that is set, and its value.
func (env Env) First(names ...string) (name, value string) {
	if env == nil {
		env = os.Getenv
	}
	for _, name := range names {
		if name == "" {
			continue
		}
		if value := strings.TrimSpace(env(name)); value != "" {
			return name, value
		}
	}
	return "", ""
}

// Get returns the value of the first of the variables that is set.
func (env Env) Get(names ...string) string {
	_, value := env.First(names...)
	return value
}
