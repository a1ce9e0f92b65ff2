package wire

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// This file tells models apart by their names.

// A version is a model's major and minor number. A model of another family has the zero version.
type version struct{ major, minor int }

func (v version) since(major, minor int) bool {
	return v.major > major || v.major == major && v.minor >= minor
}

func (v version) before(major, minor int) bool { return v.major > 0 && !v.since(major, minor) }

// versionAfter reads the version that follows prefix in the model's name. A
// gateway's name for a model, such as openai/gpt-5, has none: gateways translate
// what the model would refuse.
func (r *Request) versionAfter(prefix string) (v version) {
	_, _ = fmt.Sscanf(r.Model.Model, prefix+"%d.%d", &v.major, &v.minor) // what is missing stays 0
	return v
}

func (r *Request) gpt() version    { return r.versionAfter("gpt-") }
func (r *Request) gemini() version { return r.versionAfter("gemini-") }

// modelIs reports whether the model's name matches one of the patterns, which are separated by spaces.
func (r *Request) modelIs(patterns string) bool {
	return slices.ContainsFunc(strings.Fields(patterns), func(pattern string) bool {
		ok, _ := path.Match(pattern, r.Model.Model) // the patterns are sound
		return ok
	})
}

// reasons reports whether the model is one of OpenAI's reasoning models.
func (r *Request) reasons() bool { return r.modelIs("gpt-[5-9]* o[1-9]*") && !r.modelIs("*-chat*") }

// isMistral knows the names of Mistral's own API, such as magistral-small-latest.
func (r *Request) isMistral() bool { return r.modelIs("*stral-*latest") }

func (r *Request) isGLM4() bool { return r.modelIs("glm-4.[5-7] glm-4.[5-7]-*") }

func (r *Request) isKimi3() bool { return r.modelIs("kimi-k3 kimi-k3.* kimi-k3-*") }

// A claude is a Claude model. Any other model is the zero claude.
type claude struct {
	family string // such as "opus"
	version
}

// claude also reads the names that clouds use, such as us.anthropic.claude-opus-4-7-v1:0.
func (r *Request) claude() (c claude) {
	_, name, _ := strings.Cut(r.Model.Model, "claude-")
	if strings.HasPrefix(name, "3-") { // these have their version first
		return claude{version: version{major: 3}}
	}
	c.family, name, _ = strings.Cut(name, "-")
	_, _ = fmt.Sscanf(name, "%d-%d", &c.major, &c.minor) // what is missing stays 0
	if c.minor >= 100 {                                  // it is a date
		c.minor = 0
	}
	return c
}

func (c claude) isFable() bool { return c.family == "fable" || c.family == "mythos" }

// adaptiveOnly reports whether the model has no thinking budget and no temperature.
func (c claude) adaptiveOnly() bool { return c.since(4, 7) }

func (c claude) alwaysThinks() bool { return c.isFable() || c.since(5, 5) && c.family != "haiku" }

// bindsThinking reports whether the model ties its thinking to all that came before it.
func (c claude) bindsThinking() bool { return c.since(5, 5) || c.isFable() && c.since(5, 1) }

func (c claude) refusesForcedTools() bool { return c.bindsThinking() && c.family != "haiku" }
