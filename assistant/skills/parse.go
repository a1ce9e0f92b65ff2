package skills

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
)

type frontMatter struct {
	Name        string    `yaml:"name"`
	Description string    `yaml:"description"`
	Always      bool      `yaml:"always"`
	Metadata    yaml.Node `yaml:"metadata"`
}

type hostMetadata struct {
	Always   bool `yaml:"always"`
	Requires struct {
		Bins []string `yaml:"bins"`
		Env  []string `yaml:"env"`
	} `yaml:"requires"`
}

var (
	fence           = regexp.MustCompile(`(?m)^---[ \t]*$`)
	descriptionLine = regexp.MustCompile(`(?mi)^description:[ \t]+([^>|\s].*)$`)
	inQuotes        = regexp.MustCompile(`^(".*"|'.*')\s*$`)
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
		Body: src, Always: front.Always || meta.Always, Bins: meta.Requires.Bins, Env: meta.Requires.Env,
	}, nil
}

// readFrontMatter takes a description on one line as it is written. People write
// "Use when: ..." and "fixes #12", which YAML would refuse and cut short.
func readFrontMatter(src string) (front frontMatter, err error) {
	src = strings.ReplaceAll(src, "\u00a0", " ") // as copied from a web page
	literal := descriptionLine.ReplaceAllStringFunc(src, func(line string) string {
		value := descriptionLine.FindStringSubmatch(line)[1]
		if !inQuotes.MatchString(value) {
			value = strconv.Quote(value)
		}
		return "description: " + value
	})
	if err = yaml.Unmarshal([]byte(literal), &front); err != nil && yaml.Unmarshal([]byte(src), &front) == nil {
		return front, nil // it goes on in the next line
	}
	return front, err
}

// readMetadata takes a map, or a string of JSON, with an entry per host program.
func readMetadata(node *yaml.Node) (_ hostMetadata, err error) {
	var hosts struct {
		Nanoagent *hostMetadata `yaml:"nanoagent"`
		Nanobot   *hostMetadata `yaml:"nanobot"`
		OpenClaw  *hostMetadata `yaml:"openclaw"`
	}
	if node.Kind == yaml.ScalarNode {
		err = yaml.Unmarshal([]byte(node.Value), &hosts)
	} else if !node.IsZero() {
		err = node.Decode(&hosts)
	}
	return *cmp.Or(hosts.Nanoagent, hosts.Nanobot, hosts.OpenClaw, &hostMetadata{}), err
}
