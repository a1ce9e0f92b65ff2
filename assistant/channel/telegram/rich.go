package telegram

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/go-telegram/bot/models"

	"github.com/nanoagent/nanoagent/assistant/internal/split"
)

// A richNode is any part of a rich message: a block, a list item, a cell or a run of
// text. The kinds share their field names, so the words of a new kind are read too.
type richNode struct {
	plain string     // if the node is a string
	parts []richNode // if it is a list

	Type    string       `json:"type"`
	Text    *richNode    `json:"text"`
	Summary *richNode    `json:"summary"`
	Caption *richNode    `json:"caption"`
	Credit  *richNode    `json:"credit"`
	Button  *richNode    `json:"button"`
	Blocks  []richNode   `json:"blocks"`
	Items   []richNode   `json:"items"`
	Buttons []richNode   `json:"buttons"`
	Cells   [][]richNode `json:"cells"`

	Label      string           `json:"label"`
	Checkbox   bool             `json:"has_checkbox"`
	Checked    bool             `json:"is_checked"`
	Size       int              `json:"size"`
	Language   string           `json:"language"`
	Expression string           `json:"expression"`
	Emoji      string           `json:"alternative_text"`
	URL        string           `json:"url"`
	User       *models.User     `json:"user"`
	Location   *models.Location `json:"location"`

	Photo     []file `json:"photo"`
	Document  *file  `json:"document"`
	Audio     *file  `json:"audio"`
	Video     *file  `json:"video"`
	Animation *file  `json:"animation"`
	VoiceNote *file  `json:"voice_note"`
}

// UnmarshalJSON passes over a field of an unexpected type, which must not cost the whole message.
func (n *richNode) UnmarshalJSON(data []byte) error {
	type object richNode
	switch data[0] {
	case '"':
		_ = json.Unmarshal(data, &n.plain)
	case '[':
		_ = json.Unmarshal(data, &n.parts)
	case '{':
		_ = json.Unmarshal(data, (*object)(n))
	}
	return nil
}

// A richWriter turns a rich message into what an ordinary one holds: text, which keeps
// the structure as Markdown, and the entities and files in it.
type richWriter struct {
	text     strings.Builder
	entities []models.MessageEntity
	files    []media

	length  int    // of text, in UTF-16 units
	indent  string // what starts each line
	midLine bool
}

func (w *richWriter) write(s string) {
	for line := range strings.Lines(s) {
		if !w.midLine {
			line = w.indent + line
		}
		w.text.WriteString(line)
		w.length += split.Units(line)
		w.midLine = !strings.HasSuffix(line, "\n")
	}
}

func (w *richWriter) endLine() {
	if w.midLine {
		w.write("\n")
	}
}

// lines writes each node on lines of its own.
func (w *richWriter) lines(nodes []richNode) {
	for i := range nodes {
		w.node(&nodes[i])
		w.endLine()
	}
}

func (w *richWriter) node(n *richNode) {
	if n == nil {
		return
	}
	w.write(n.plain)
	for i := range n.parts {
		w.node(&n.parts[i])
	}
	outerIndent := w.indent
	closing := w.open(n)
	start := w.length
	w.content(n)
	w.noteEntity(n, start)
	w.write(closing)
	for _, note := range []*richNode{n.Caption, n.Credit} {
		if note != nil {
			w.endLine()
			w.node(note)
		}
	}
	w.indent = outerIndent
}

// open writes the marks that start a node, and returns those that end it.
// Marks of mere emphasis are left out, as they are for an ordinary message.
func (w *richWriter) open(n *richNode) (closing string) {
	switch {
	case n.Label != "":
		w.write(n.Label + " ")
		w.indent += "  "
	case strings.HasSuffix(n.Type, "heading"):
		w.write(strings.Repeat("#", min(max(n.Size, 1), 6)) + " ")
	case strings.HasSuffix(n.Type, "quote"):
		w.indent += "> "
	case n.Type == "divider":
		w.write("---")
	case n.Type == "pre":
		w.write("```" + n.Language + "\n")
		return "\n```"
	case n.Type == "strikethrough":
		w.write("~~")
		return "~~"
	case n.Type == "superscript":
		w.write("^")
	}
	if n.Checked {
		w.write("[x] ")
	} else if n.Checkbox {
		w.write("[ ] ")
	}
	return ""
}

func (w *richWriter) content(n *richNode) {
	if n.Summary != nil {
		w.node(n.Summary)
		w.endLine()
	}
	w.node(n.Text)
	w.node(n.Button)
	w.write(n.Expression + n.Emoji)
	if n.Location != nil {
		w.write(fmt.Sprintf("[Location %v, %v]", n.Location.Latitude, n.Location.Longitude))
	}
	w.lines(n.Blocks)
	w.lines(n.Items)
	w.lines(n.Buttons)
	for _, row := range n.Cells {
		for i := range row {
			w.write("| ")
			w.node(&row[i])
			w.write(" ")
		}
		w.write("|\n")
	}
	files := media{Photo: n.Photo, Document: n.Document, Audio: n.Audio, Video: cmp.Or(n.Video, n.Animation), Voice: n.VoiceNote}
	if len(files.attachments()) > 0 {
		w.files = append(w.files, files)
	}
}

// noteEntity records a link, mention or command that began at start.
func (w *richWriter) noteEntity(n *richNode, start int) {
	e := models.MessageEntity{Type: models.MessageEntityType(n.Type), Offset: start, Length: w.length - start, URL: n.URL, User: n.User}
	if n.URL != "" {
		e.Type = models.MessageEntityTypeTextLink
	}
	switch e.Type {
	case models.MessageEntityTypeTextLink, models.MessageEntityTypeMention, models.MessageEntityTypeTextMention, models.MessageEntityTypeBotCommand:
		w.entities = append(w.entities, e)
	}
}
