package telegram

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"

	"github.com/go-telegram/bot/models"

	"github.com/nanoagent/nanoagent/assistant/bus"
)

const (
	topicMark    = ":topic:"
	generalTopic = 1
)

// These hold only what is read: the library's types refuse kinds newer than they are.
type (
	update struct {
		ID      int64    `json:"update_id"`
		Message *message `json:"message"`
		Press   *press   `json:"callback_query"`
	}

	press struct {
		ID      string      `json:"id"`
		From    models.User `json:"from"`
		Message *message    `json:"message"`
		Data    string      `json:"data"`
	}

	message struct {
		ID        int64       `json:"message_id"`
		Date      int64       `json:"date"`
		From      models.User `json:"from"`
		Chat      models.Chat `json:"chat"`
		Thread    int         `json:"message_thread_id"`
		InTopic   bool        `json:"is_topic_message"`
		NewTopic  *struct{}   `json:"forum_topic_created"`
		Album     string      `json:"media_group_id"`
		Forwarded *struct{}   `json:"forward_origin"`

		ReplyTo *message         `json:"reply_to_message"`
		Quote   models.TextQuote `json:"quote"`

		Text            string                 `json:"text"`
		Entities        []models.MessageEntity `json:"entities"`
		Caption         string                 `json:"caption"`
		CaptionEntities []models.MessageEntity `json:"caption_entities"`

		media
		Sticker  *file            `json:"sticker"`
		Location *models.Location `json:"location"`
		Contact  *models.Contact  `json:"contact"`

		Rich      *richNode `json:"rich_message"`
		richFiles []media

		fields []string // the names of all that it has, read or not
	}

	media struct {
		Photo     []file `json:"photo"`
		Document  *file  `json:"document"`
		Audio     *file  `json:"audio"`
		Video     *file  `json:"video"`
		VideoNote *file  `json:"video_note"`
		Voice     *file  `json:"voice"`
	}

	file struct {
		ID    string `json:"file_id"`
		Name  string `json:"file_name"`
		Size  int64  `json:"file_size"`
		Emoji string `json:"emoji"`
	}
)

// serviceField matches the fields of notices that Telegram writes in a person's name,
// such as that they pinned a message. Any other kind is theirs, and deserves a reply.
var serviceField = regexp.MustCompile(`^((new|left|delete|video|community)_chat_|chat_|migrate_|pinned_|(general_)?forum_topic_|` +
	`checklist_tasks_|poll_option_|boost_|write_access_|connected_website|proximity_alert_)|_(created|changed)$`)

// UnmarshalJSON notes the message's fields, and gives a rich message the text that it lacks.
func (m *message) UnmarshalJSON(data []byte) error {
	type plain message
	var fields map[string]json.RawMessage
	if err := cmp.Or(json.Unmarshal(data, (*plain)(m)), json.Unmarshal(data, &fields)); err != nil {
		return err
	}
	m.fields = slices.Sorted(maps.Keys(fields))
	if m.Rich != nil && m.Text == "" {
		var w richWriter
		w.node(m.Rich)
		m.Text, m.Entities, m.richFiles = strings.TrimRight(w.text.String(), "\n"), w.entities, w.files
	}
	return nil
}

func (u update) album() string {
	if u.Message == nil || u.Message.Album == "" {
		return ""
	}
	return fmt.Sprint(u.Message.Chat.ID, u.Message.From.ID, " ", u.Message.Album)
}

func sender(u models.User) bus.Sender {
	return bus.Sender{ID: strconv.FormatInt(u.ID, 10), Name: cmp.Or(u.Username, u.FirstName)}
}

// place names a message's chat. A plain reply has a thread too, which cannot be sent to.
func (m *message) place() (chat, group string) {
	chat = strconv.FormatInt(m.Chat.ID, 10)
	if m.Chat.Type != models.ChatTypePrivate {
		group = chat
	}
	if m.InTopic && m.Thread > generalTopic {
		chat += topicMark + strconv.Itoa(m.Thread)
	}
	return chat, group
}

// inbound translates a message, or the parts of an album. A kind that cannot be read
// comes out with no content, and the host tells the sender so.
func inbound(self *models.User, parts []update) (msg bus.Inbound, ok bool) {
	first := parts[0].Message
	if first == nil || first.From.ID == 0 || first.From.IsBot {
		return msg, false
	}
	// Each bot numbers a private chat's messages from 1.
	msg = bus.Inbound{ID: strconv.FormatInt(self.ID, 10), Sender: sender(first.From)}
	if first.Date > 0 {
		msg.Time = time.Unix(first.Date, 0)
	}
	msg.Chat, msg.Group = first.place()
	var texts []string
	for _, part := range parts {
		m := part.Message
		said, mentioned, forAnother := m.read(self)
		if forAnother {
			return msg, false
		}
		if said = cmp.Or(said, m.describe()); said != "" {
			texts = append(texts, said)
		}
		msg.ID += ":" + strconv.FormatInt(m.ID, 10)
		msg.Mentioned = msg.Mentioned || mentioned
		msg.Attachments = append(msg.Attachments, m.attachments()...)
	}
	msg.Text = strings.Join(texts, "\n")
	empty := msg.Text == "" && len(msg.Attachments) == 0
	if empty && slices.ContainsFunc(first.fields, serviceField.MatchString) {
		return msg, false
	}
	if first.Forwarded != nil && !empty {
		msg.Text = bus.Forwarded + msg.Text
	}
	if to := first.ReplyTo; to != nil && to.NewTopic == nil { // all in a topic "reply" to its start
		msg.Quote = cmp.Or(first.Quote.Text, to.Text, to.Caption)
		msg.Mentioned = msg.Mentioned || to.From.ID == self.ID
		if to.From.ID != self.ID && (!empty || first.Text != "") { // A kind that cannot be read stays empty.
			msg.Attachments = append(msg.Attachments, to.attachments()...)
		}
	}
	if msg.Text == "" && len(msg.Attachments) == 0 && msg.Mentioned {
		msg.Text = first.Text // a bare mention still wants an answer
	}
	return msg, true
}

// read returns the text without the bot's name, and with the address of each link.
func (m *message) read(self *models.User) (said string, mentioned, forAnother bool) {
	source, entities := m.Text, m.Entities
	if source == "" {
		source, entities = m.Caption, m.CaptionEntities
	}
	units := utf16.Encode([]rune(source))
	var b strings.Builder
	done := 0
	for _, e := range entities {
		if e.Offset < done || e.Length <= 0 || e.Length > len(units)-e.Offset {
			continue
		}
		span := string(utf16.Decode(units[e.Offset : e.Offset+e.Length]))
		command, name, named := strings.Cut(span, "@")
		mine := named && strings.EqualFold(name, self.Username)
		switch {
		case e.Type == models.MessageEntityTypeTextLink && e.URL != span:
			span += " (" + e.URL + ")"
		case m.Forwarded != nil: // its mentions and commands are another's
			continue
		case e.Type == models.MessageEntityTypeMention && mine,
			e.Type == models.MessageEntityTypeTextMention && e.User != nil && e.User.ID == self.ID:
			span, mentioned = "", true
		case e.Type == models.MessageEntityTypeBotCommand && mine:
			span, mentioned = command, true
		case e.Type == models.MessageEntityTypeBotCommand && named && e.Offset == 0:
			return "", false, true
		default:
			continue
		}
		b.WriteString(string(utf16.Decode(units[done:e.Offset])) + span)
		done = e.Offset + e.Length
	}
	return strings.TrimSpace(b.String() + string(utf16.Decode(units[done:]))), mentioned, false
}

// describe puts into words what is neither text nor a file.
func (m *message) describe() string {
	switch {
	case m.Sticker != nil:
		return "[Sticker " + m.Sticker.Emoji + "]"
	case m.Location != nil:
		return fmt.Sprintf("[Location %v, %v]", m.Location.Latitude, m.Location.Longitude)
	case m.Contact != nil:
		return fmt.Sprintf("[Contact %s, %s]", strings.TrimSpace(m.Contact.FirstName+" "+m.Contact.LastName), m.Contact.PhoneNumber)
	}
	return ""
}

func (m *message) attachments() []bus.Attachment {
	list := m.media.attachments()
	for _, files := range m.richFiles {
		list = append(list, files.attachments()...)
	}
	return list
}

func (m *media) attachments() (list []bus.Attachment) {
	add := func(f *file, name string) {
		if f != nil {
			list = append(list, bus.Attachment{Ref: f.ID, Name: cmp.Or(f.Name, name), Size: f.Size, Voice: f == m.Voice})
		}
	}
	if n := len(m.Photo); n > 0 {
		add(&m.Photo[n-1], "photo.jpg") // the largest size
	}
	add(m.Document, "file")
	add(m.Audio, "audio.mp3")
	add(m.Video, "video.mp4")
	add(m.VideoNote, "video.mp4")
	add(m.Voice, "voice.ogg")
	return list
}
