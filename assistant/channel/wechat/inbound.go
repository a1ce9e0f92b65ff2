package wechat

import (
	"cmp"
	"encoding/json"
	"strconv"
	"strings"
	"time"

	"github.com/nanoagent/nanoagent/assistant/bus"
)

const (
	fromBot  = 2 // a message's type
	finished = 2 // its state
)

// An item's types.
const (
	itemText  = 1
	itemImage = 2
	itemFile  = 4
	itemVideo = 5
)

type message struct {
	ID       number `json:"message_id"`
	ClientID string `json:"client_id"`
	From     string `json:"from_user_id"`
	Group    string `json:"group_id"`
	Type     int    `json:"message_type"`
	Time     int64  `json:"create_time_ms"`
	Context  string `json:"context_token"`
	Items    []item `json:"item_list"`
}

type item struct {
	Type  int      `json:"type"`
	ID    number   `json:"msg_id,omitempty"`
	Text  *content `json:"text_item,omitempty"`
	Image *content `json:"image_item,omitempty"`
	Voice *content `json:"voice_item,omitempty"`
	File  *content `json:"file_item,omitempty"`
	Video *content `json:"video_item,omitempty"`
	Quote *struct {
		ServerID number `json:"svr_id"`
		Title    string `json:"title"`
		Item     item   `json:"message_item"`
	} `json:"ref_msg,omitempty"`
}

// content has the fields of every type of item.
type content struct {
	Text      string `json:"text,omitempty"`
	Media     media  `json:"media,omitzero"`
	HexKey    string `json:"aeskey,omitempty"`
	Name      string `json:"file_name,omitempty"`
	Length    number `json:"len,omitempty"`
	ImageSize int    `json:"mid_size,omitempty"`
	VideoSize int    `json:"video_size,omitempty"`
}

// A number keeps every digit, whether or not it comes in quotes.
type number string

func (n *number) UnmarshalJSON(data []byte) error {
	if string(data) != "null" {
		*n = number(strings.Trim(string(data), `"`))
	}
	return nil
}

func (m *message) inbound() (msg bus.Inbound, ok bool) {
	if m.Type == fromBot || m.From == "" || m.Group != "" || len(m.Items) == 0 {
		return msg, false
	}
	msg = bus.Inbound{ID: cmp.Or(string(m.ID), m.ClientID), Chat: m.From, Sender: bus.Sender{ID: m.From}}
	if m.Time > 0 {
		msg.Time = time.UnixMilli(m.Time)
	}
	var texts []string
	for _, it := range m.Items {
		if it.Text != nil {
			texts = append(texts, it.Text.Text)
		}
		msg.Attachments = append(msg.Attachments, it.attachments()...)
		if q := it.Quote; q != nil {
			quoted := summarize(q.ServerID, []item{q.Item})
			msg.Quote = cmp.Or(quoted.Text, q.Title)
			msg.Attachments = append(msg.Attachments, quoted.Attachments...)
		}
	}
	msg.Text = strings.Join(texts, "\n")
	return msg, true
}

func (it *item) attachments() (list []bus.Attachment) {
	add := func(c *content, name string) {
		if c == nil {
			return
		}
		ref, _ := json.Marshal(fileRef{c.Media, c.HexKey, c == it.Image}) // strings always encode
		size, _ := strconv.ParseInt(string(c.Length), 10, 64)             // 0 means unknown
		list = append(list, bus.Attachment{Ref: string(ref), Name: cmp.Or(c.Name, name), Size: size, Voice: c == it.Voice, Transcript: c.Text})
	}
	add(it.Image, "image.jpg")
	add(it.Voice, "voice.silk")
	add(it.File, "file")
	add(it.Video, "video.mp4")
	return list
}
