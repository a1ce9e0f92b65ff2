// Package config reads the assistant's settings from config.json and auth.json,
// in its own shape or in nanobot's.
//
// Later sources override earlier ones: the defaults, the home's two files, then
// those of the current folder or the file that the user named. A folder's files
// may come from a stranger, so they are held to the rules given at [Options.Dir].
package config

import (
	"encoding/json"
	"errors"
)

// The struct tags below are the schema. json is a key's own name and alias its
// others; case, _ and - do not matter in either. default is JSON. rule lists:
//
//	secret    never shown
//	trusted   a folder's file cannot change it
//	keep-on   a folder's file cannot turn it off
//	keep-off  a folder's file cannot turn it on
//	address   it decides who receives an endpoint's key
//	url       an address with a scheme and a host
//	positive  above 0

// A Config is the merged settings. A string that holds an unset ${VAR} is left
// empty: call [Config.Need] before using a section.
type Config struct {
	Agent         Agent               `json:"agent"`
	Providers     map[string]Provider `json:"providers"`     // by name, in lower case and without _ or -
	Presets       map[string]Preset   `json:"model_presets"` // by name, as written
	Channels      Channels            `json:"channels"`
	Gateway       Gateway             `json:"gateway"`
	API           API                 `json:"api" rule:"trusted"`
	Transcription Transcription       `json:"transcription" rule:"trusted"`
	Tools         Tools               `json:"tools"`

	// DatabaseURL moves sessions, memory and cron jobs to PostgreSQL.
	DatabaseURL string `json:"database_url" rule:"trusted secret"`

	Home     string   `json:"-"` // the folder of everything that the assistant stores
	Files    []string `json:"-"` // those that were read, in order
	Ignored  []string `json:"-"` // files of the current folder that belong to another program
	Warnings []string `json:"-"` // for the user: what was in the files and has no effect

	settings map[string]setting
	getenv   func(string) string
}

// Tuning is what the agent, a provider and a preset can each say about the model.
type Tuning struct {
	Model           string   `json:"model"`
	MaxTokens       int      `json:"max_tokens" rule:"positive"`
	Temperature     *float64 `json:"temperature"`
	ReasoningEffort string   `json:"reasoning_effort"`
	ContextTokens   int      `json:"context_window_tokens" rule:"positive"`
}

// Agent is the section "agent", or nanobot's "agents.defaults".
type Agent struct {
	Tuning
	Provider       string     `json:"provider"`
	Preset         string     `json:"model_preset"`
	Fallbacks      []Fallback `json:"fallback_models"`
	MaxIterations  int        `json:"max_iterations" alias:"max_tool_iterations" default:"20" rule:"positive"`
	MemoryWindow   int        `json:"memory_window" default:"50" rule:"positive"`
	Workspace      string     `json:"workspace"` // absolute once loaded
	Timezone       string     `json:"timezone"`  // empty means the machine's
	DisabledSkills List       `json:"disabled_skills"`
}

// A Provider is an endpoint and its key.
type Provider struct {
	Tuning
	Type     string                     `json:"type" rule:"address"` // a vendor's name; "litellm" and "openai" mean OpenAI-compatible
	APIKey   string                     `json:"api_key" rule:"secret"`
	BaseURL  string                     `json:"base_url" alias:"api_base" rule:"address url"`
	Protocol string                     `json:"protocol" alias:"api_type" oneof:"auto chat chat_completions responses anthropic gemini"`
	Proxy    string                     `json:"proxy" rule:"address url"`
	Headers  map[string]string          `json:"extra_headers" rule:"address secret"`
	Query    map[string]string          `json:"extra_query" rule:"address secret"`
	Body     map[string]json.RawMessage `json:"extra_body" rule:"address secret"`
}

// A Preset is a named choice of model.
type Preset struct {
	Tuning
	Provider string `json:"provider"`
}

// A Fallback is tried when the models before it are down. It is written as a
// string, which is a preset's name or a model, or as an object of these two fields.
type Fallback struct {
	Model    string `json:"model"`
	Provider string `json:"provider"`
}

// UnmarshalJSON reads either form.
func (f *Fallback) UnmarshalJSON(data []byte) error {
	type plain Fallback
	if json.Unmarshal(data, &f.Model) != nil && json.Unmarshal(data, (*plain)(f)) != nil || f.Model == "" {
		return errors.New("not a model")
	}
	return nil
}

// Gateway is the section "gateway".
type Gateway struct {
	Heartbeat struct {
		Enabled bool `json:"enabled" default:"true" rule:"keep-off"`
		Seconds int  `json:"interval_s" default:"1800" rule:"trusted positive"`
	} `json:"heartbeat"`
}

// API is where the assistant is served over HTTP.
type API struct {
	Host  string `json:"host" default:"\"127.0.0.1\""`
	Port  int    `json:"port" default:"8900"`
	Token string `json:"token" alias:"api_key" rule:"secret"` // empty means one is made and kept in the home
}

// Transcription turns voice messages into text.
type Transcription struct {
	Enabled  bool   `json:"enabled" default:"true"`
	Provider string `json:"provider"` // empty means the first vendor that can and has a key
	Model    string `json:"model"`
}

// Tools is the section "tools".
type Tools struct {
	RestrictToWorkspace bool                 `json:"restrict_to_workspace" default:"true" rule:"keep-on"`
	File                Switch               `json:"file"`
	Exec                Exec                 `json:"exec"`
	Web                 Web                  `json:"web"`
	AllowedNetworks     List                 `json:"ssrf_whitelist" rule:"trusted"` // private ranges that web_fetch may reach
	MCPServers          map[string]MCPServer `json:"mcp_servers" rule:"trusted"`
}

// A Switch turns a group of tools on or off.
type Switch struct {
	Enable bool `json:"enable" alias:"enabled" default:"true" rule:"keep-off"`
}

// Exec configures the shell tool.
type Exec struct {
	Switch
	Seconds    int    `json:"timeout" alias:"max_runtime" default:"60"` // 0, nanobot's "no limit", means a day
	PathAppend string `json:"path_append" rule:"trusted"`
	EnvKeys    List   `json:"allowed_env_keys" rule:"trusted"`

	// More TCP ports that the owner's confined commands may connect to, or all.
	Ports   []uint16 `json:"allowed_ports" rule:"trusted"`
	AnyPort bool     `json:"allow_any_port" rule:"keep-off"`

	NeedsApproval bool `json:"needs_approval" rule:"keep-on"` // for every command, confined or not

	// Unconfined runs the owner's commands without approval where the system has no sandbox.
	Unconfined bool `json:"allow_unconfined" rule:"keep-off"`
}

// Web configures web_search and web_fetch.
type Web struct {
	Switch
	Proxy  string `json:"proxy" rule:"trusted url"`
	Search struct {
		Provider   string `json:"provider" rule:"trusted"`
		APIKey     string `json:"api_key" rule:"trusted secret"`
		BaseURL    string `json:"base_url" rule:"trusted url"`
		MaxResults int    `json:"max_results" default:"5" rule:"positive"`
	} `json:"search"`
}

// An MCPServer is a program to start or an address to call.
type MCPServer struct {
	Type          string            `json:"type"`
	Command       string            `json:"command"`
	Args          List              `json:"args" rule:"secret"`
	Env           map[string]string `json:"env" rule:"secret"`
	Dir           string            `json:"cwd"`
	URL           string            `json:"url" rule:"url secret"`
	Headers       map[string]string `json:"headers" rule:"secret"`
	Seconds       int               `json:"tool_timeout" rule:"positive"`
	EnabledTools  List              `json:"enabled_tools"` // nil and "*" mean all
	DisabledTools List              `json:"disabled_tools"`
	Disabled      bool              `json:"disabled"`
	NeedsApproval bool              `json:"needs_approval"` // for every call
	Shared        bool              `json:"shared"`         // people other than the owner get its tools too
}

// An ID is a string that may be written as a number, as people write account ids.
type ID string

// UnmarshalJSON keeps every digit of a number.
func (id *ID) UnmarshalJSON(data []byte) error {
	if c := data[0]; c == '-' || '0' <= c && c <= '9' {
		*id = ID(data)
		return nil
	}
	return json.Unmarshal(data, (*string)(id))
}

// A List holds strings, each of which may be written as an [ID].
type List []string

// UnmarshalJSON leaves an empty list distinct from none.
func (l *List) UnmarshalJSON(data []byte) error {
	var ids []ID
	err := json.Unmarshal(data, &ids)
	*l = make(List, len(ids))
	for i, id := range ids {
		(*l)[i] = string(id)
	}
	return err
}
