package skills

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

type frontMatter struct {
	Name        string    `yaml:"name"`
	Description string    `yaml:"description"`
	Always      yaml.Node `yaml:"always"`
	OnRequest   yaml.Node `yaml:"disable-model-invocation"`
	Metadata    yaml.Node `yaml:"metadata"`
}

type hostMetadata struct {
	Always   bool `yaml:"always"`
	Requires struct {
		Bins names `yaml:"bins"`
		Env  names `yaml:"env"`
	} `yaml:"requires"`
}

// names is a list, which may be written as a single string.
type names []string

func (n *names) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		*n = strings.Fields(strings.ReplaceAll(node.Value, ",", " "))
		return nil
	}
	return node.Decode((*[]string)(n))
}

var (
	fence     = regexp.MustCompile(`(?m)^---[ \t]*$`)
	entryKey  = regexp.MustCompile(`^([\w-]+)[ \t]*:`)
	yamlText  = regexp.MustCompile(`(?s)^((".*"|'.*')([ \t]+#[^\n]*)?|[>|][-+\d]*([ \t]*#[^\n]*)?\s*\n.*)$`) // in quotes, or a block
	hasLetter = regexp.MustCompile(`[\pL\pN]`)
	hostName  = regexp.MustCompile(`nanoagent|nanobot|openclaw|clawdbot`)
)

func parse(src string) (Skill, error) {
	if src = strings.TrimSpace(src); src == "" {
		return Skill{}, errors.New("the file is empty")
	}
	var front frontMatter
	if first, _, _ := strings.Cut(src, "\n"); fence.MatchString(first) {
		parts := fence.Split(src, 3)
		if len(parts) < 3 || len(parts[1]) > maxFrontBytes {
			return Skill{}, fmt.Errorf("the front matter has no closing --- within %d KiB", maxFrontBytes>>10)
		}
		var err error
		if front, err = readFrontMatter(parts[1]); err != nil {
			return Skill{}, fmt.Errorf("front matter: %w", err)
		}
		src = strings.TrimSpace(parts[2])
	}
	meta, err := readMetadata(&front.Metadata)
	if err != nil {
		return Skill{}, fmt.Errorf("metadata: %w", err)
	}
	title, _, _ := strings.Cut(src, "\n")
	return Skill{
		Name: front.Name, Description: oneLine(cmp.Or(front.Description, strings.TrimLeft(title, "# "))),
		Body: src, Always: isTrue(front.Always) || meta.Always, OnRequest: isTrue(front.OnRequest),
		Bins: meta.Requires.Bins, Env: meta.Requires.Env,
	}, nil
}

func isTrue(node yaml.Node) bool {
	return slices.Contains([]string{"true", "yes", "on"}, strings.ToLower(node.Value))
}

// readFrontMatter takes what other agents take, which is often not valid YAML. If the
// whole is not, each key that matters here is read by itself, and the rest are skipped.
func readFrontMatter(src string) (front frontMatter, err error) {
	src = strings.ReplaceAll(src, "\u00a0", " ") // as copied from a web page
	entries := splitEntries(src)
	if err := yaml.Unmarshal([]byte(src), &front); err != nil {
		if len(entries) == 0 {
			return front, err
		}
		if front, err = readEntries(entries); err != nil {
			return front, err
		}
	}
	// People write "Use when: ..." and "fixes #12", which YAML would refuse and cut short.
	if description, ok := entries["description"]; ok {
		front.Description = readText(description)
	}
	return front, nil
}

// splitEntries returns what follows each key that starts a line, up to the next such key.
func splitEntries(src string) map[string]string {
	entries, key := map[string]string{}, ""
	for line := range strings.Lines(src) {
		if m := entryKey.FindStringSubmatch(line); m != nil {
			key = strings.ToLower(m[1])
			entries[key] = line[len(m[0]):]
		} else if key != "" && !strings.HasPrefix(line, "#") {
			entries[key] += line
		}
	}
	return entries
}

func readEntries(entries map[string]string) (front frontMatter, err error) {
	if front.Name = readText(entries["name"]); front.Name != "" && !hasLetter.MatchString(front.Name) {
		return front, fmt.Errorf("%.100q is not a name", front.Name)
	}
	for _, key := range []string{"always", "disable-model-invocation", "metadata"} {
		// Damaged metadata matters only if it may hold requirements for this program.
		err := yaml.Unmarshal([]byte(key+": "+entries[key]), &front)
		if err != nil && (key != "metadata" || hostName.MatchString(entries[key])) {
			return front, fmt.Errorf("%s: %w", key, err)
		}
	}
	return front, nil
}

// readText takes a value as it is written, unless it is in YAML's quotes or is a block.
func readText(value string) string {
	value = strings.TrimSpace(value)
	var entry struct{ Text string }
	if yamlText.MatchString(value) && yaml.Unmarshal([]byte("text: "+value), &entry) == nil {
		return entry.Text
	}
	return value
}

// readMetadata takes a map, or a string of JSON, with an entry per host program.
// Metadata of any other form is meant for other programs.
func readMetadata(node *yaml.Node) (_ hostMetadata, err error) {
	var hosts struct {
		Nanoagent *hostMetadata `yaml:"nanoagent"`
		Nanobot   *hostMetadata `yaml:"nanobot"`
		OpenClaw  *hostMetadata `yaml:"openclaw"`
		Clawdbot  *hostMetadata `yaml:"clawdbot"`
	}
	if node.Kind == yaml.ScalarNode && hostName.MatchString(node.Value) {
		err = yaml.Unmarshal([]byte(node.Value), &hosts)
	} else if node.Kind == yaml.MappingNode || node.Kind == yaml.AliasNode {
		err = node.Decode(&hosts)
	}
	return *cmp.Or(hosts.Nanoagent, hosts.Nanobot, hosts.OpenClaw, hosts.Clawdbot, &hostMetadata{}), err
}
