package nanobot

import (
	"errors"
	"os"
	"path"
	"regexp"
	"strings"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant"
	"github.com/nanoagent/nanoagent/assistant/internal/place"
)

// attachment is how nanobot's transcripts name a file under its home's media/.
var attachment = regexp.MustCompile(`\[(\w+): [^\[\]\n]*?[/\\]\.nanobot[/\\](media[/\\][^\[\]\n]+)\]`)

// attachments copies what t's user sent into the workspace of its owner, where new
// attachments go too, and makes t name the copies.
func (im *importer) attachments(t *transcript, owner string) {
	for _, m := range t.messages {
		for i, p := range m.Parts {
			if p.Kind != nanoagent.PartText {
				continue
			}
			m.Parts[i].Text = attachment.ReplaceAllStringFunc(p.Text, func(mention string) string {
				match := attachment.FindStringSubmatch(mention)
				name := path.Clean(strings.ReplaceAll(match[2], `\`, "/"))
				if !strings.HasPrefix(name, "media/") {
					return mention
				}
				if m.Role == nanoagent.RoleUser {
					if err := im.copyAttachment(name, owner); err != nil {
						im.note("session %s: the attachment %s: %v", t.key, name, err)
					}
				}
				return "[" + match[1] + ": " + name + "]"
			})
		}
	}
}

func (im *importer) copyAttachment(name, owner string) error {
	from, err := os.OpenRoot(im.source)
	if err != nil {
		return err
	}
	defer from.Close()
	if info, err := from.Lstat(name); err != nil {
		return err
	} else if !info.Mode().IsRegular() { // a link could lead to the config
		return errors.New("it is not a plain file")
	}
	to, err := place.Open(assistant.Workspace(im.cfg, owner))
	if err != nil {
		return err
	}
	defer to.Close()
	if err := to.MkdirAll(path.Dir(name), 0o700); err != nil {
		return err
	}
	return im.copyFile(from, to, name)
}
