// Package skills finds instructions kept as NAME/SKILL.md and indexes them for a
// prompt. The model reads a skill with its file tool when it needs one.
package skills

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nanoagent/nanoagent/assistant/internal/place"
	"github.com/nanoagent/nanoagent/internal/text"
)

const (
	maxSkills      = 500
	maxFileBytes   = 256 << 10
	maxFrontBytes  = 16 << 10
	maxDescription = 1024
	maxAlwaysBytes = 64 << 10
)

// A Skill is one SKILL.md.
type Skill struct {
	Name        string // from the front matter, or else the folder's
	Description string // one line
	Path        string // of the file, as the model should give it to read_file
	Body        string // what follows the front matter
	Always      bool   // the Body belongs in every prompt
	OnRequest   bool   // the model should use it only when the user names it

	Bins, Env []string // the programs and variables that it requires

	// Missing names the requirements that are not met. The host fills it in.
	Missing []string
}

// Load reads the skills in dir, a folder inside root, sorted by folder name. It
// follows no link out of root. A missing dir holds no skills, and a skill that
// cannot be read costs only itself: it is left out, with an entry in problems.
func Load(root *os.Root, dir string) (skills []Skill, problems []error) {
	// Opening "dir/." fails at once on a pipe, where opening dir would wait.
	f, err := root.Open(dir + string(filepath.Separator) + ".")
	var entries []fs.DirEntry
	if err == nil {
		defer f.Close()
		entries, err = f.ReadDir(-1)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		problems = append(problems, fmt.Errorf("%s: %w", filepath.Join(root.Name(), dir), err))
	}
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	for _, e := range entries {
		if e.Type().IsRegular() || strings.HasPrefix(e.Name(), ".") {
			continue
		}
		if len(skills)+len(problems) == maxSkills {
			return skills, append(problems, fmt.Errorf("%s: only the first %d skills are read", filepath.Join(root.Name(), dir), maxSkills))
		}
		if skill, err := load(root, dir, e.Name()); err == nil {
			skills = append(skills, skill)
		} else if !errors.Is(err, fs.ErrNotExist) {
			problems = append(problems, err)
		}
	}
	return skills, problems
}

func load(root *os.Root, dir, folder string) (Skill, error) {
	name := filepath.Join(dir, folder, "SKILL.md")
	src, err := place.ReadText(root, name, maxFileBytes)
	if errors.Is(err, fs.ErrNotExist) {
		for _, slip := range []string{"skill.md", "Skill.md", "SKILL.MD", "SKILL.md.txt"} {
			if _, err := root.Lstat(filepath.Join(dir, folder, slip)); err == nil {
				return Skill{}, fmt.Errorf("%s: rename it to SKILL.md", filepath.Join(root.Name(), dir, folder, slip))
			}
		}
	}
	if err != nil {
		return Skill{}, err
	}
	path := filepath.Join(root.Name(), name)
	skill, err := parse(src)
	if err != nil {
		return Skill{}, fmt.Errorf("%s: %w", path, err)
	}
	skill.Name, skill.Path = oneLine(cmp.Or(skill.Name, folder)), path
	return skill, nil
}

func oneLine(s string) string {
	return text.Short(strings.Join(strings.Fields(s), " "), maxDescription)
}

// Prompt returns the section of a prompt for skills: the text of those marked
// Always, as far as 64 KiB go, and an index of the rest. It is empty if there are none.
func Prompt(skills []Skill) string {
	var index, always strings.Builder
	for _, s := range skills {
		if s.Always && len(s.Missing) == 0 && always.Len()+len(s.Body) <= maxAlwaysBytes {
			fmt.Fprintf(&always, "\n\n## Skill: %s (%s)\n\n%s", s.Name, s.Path, s.Body)
			continue
		}
		fmt.Fprintf(&index, "\n- %s: %s (%s)", s.Name, s.Description, s.Path)
		if s.OnRequest {
			index.WriteString(" [use only if the user asks for it by name]")
		}
		if len(s.Missing) > 0 {
			fmt.Fprintf(&index, " [unavailable: needs %s]", oneLine(strings.Join(s.Missing, ", ")))
		}
	}
	if index.Len() == 0 {
		return strings.TrimSpace(always.String())
	}
	return "## Skills\n\nWhen one of these fits the task, first read its file with read_file, then follow it.\n" + index.String() + always.String()
}
