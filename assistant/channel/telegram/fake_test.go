package telegram

import (
	"encoding/json"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-telegram/bot/models"

	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/channel/channeltest"
	"github.com/nanoagent/nanoagent/assistant/internal/split"
)

const token = "77:very-SECRET"

var tags = regexp.MustCompile(`</?(b|i|s|a|code|pre|blockquote)( (href|class)="[^"<>]*")?>`)

// A fake is the Bot API.
type fake struct {
	*httptest.Server
	t      *testing.T
	screen *channeltest.Screen

	mu        sync.Mutex
	updates   []string // without their ids, which are their places from 1
	confirmed int
	files     [][]byte
	answered  int
	refuse    func(*http.Request) string // a reply in place of the usual one
}

func newFake(t *testing.T, screen *channeltest.Screen) *fake {
	f := &fake{t: t, screen: screen}
	f.Server = httptest.NewServer(f)
	t.Cleanup(f.Close)
	return f
}

func (f *fake) with(do func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	do()
}

func (f *fake) client() *Channel {
	c, err := New(Options{Token: token, BaseURL: f.URL, HTTPClient: f.Client()})
	if err != nil {
		f.t.Fatal(err)
	}
	return c
}

func (f *fake) Channel() bus.Channel { return f.client() }
func (f *fake) Token() string        { return token }
func (f *fake) Drop()                { f.CloseClientConnections() }
func (f *fake) Redeliver() {
	f.with(func() { f.updates = append(f.updates, f.updates[len(f.updates)-1]) })
}
func (f *fake) push(u ...string) { f.with(func() { f.updates = append(f.updates, u...) }) }

func (f *fake) Write(m channeltest.Message) {
	f.mu.Lock()
	defer f.mu.Unlock()
	content := fmt.Sprintf(`"text":%q`, m.Text)
	if m.File != nil {
		f.files = append(f.files, m.File.Data)
		switch id := len(f.files) - 1; {
		case m.Voice:
			content = fmt.Sprintf(`"voice":{"file_id":"%d"}`, id)
		case m.File.MediaType == "image/png":
			content = fmt.Sprintf(`"photo":[{"file_id":"thumbnail"},{"file_id":"%d"}]`, id)
		default:
			content = fmt.Sprintf(`"document":{"file_id":"%d","file_name":%q}`, id, m.File.Name)
		}
	}
	u := private(len(f.updates)+1, m.From, content)
	if m.Press != "" {
		u = fmt.Sprintf(`"callback_query":{"id":"q%d","from":{"id":%s},"data":%q,%s}`, len(f.updates), m.From, m.Press, private(1, channeltest.User, `"date":0`))
	}
	f.updates = append(f.updates, u)
}

func private(id int, from, content string) string {
	return fmt.Sprintf(`"message":{"message_id":%d,"from":{"id":%s},"chat":{"id":%[2]s,"type":"private"},%s}`, id, from, content)
}

func ok(result string) string { return `{"ok":true,"result":` + result + `}` }

func refusal(code int, description, parameters string) string {
	return fmt.Sprintf(`{"ok":false,"error_code":%d,"description":%q,"parameters":{%s}}`, code, description, parameters)
}

func (f *fake) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	dir, method := path.Split(r.URL.Path)
	r.FormValue("")
	_, _ = io.Copy(io.Discard, r.Body)
	reply := ""
	f.with(func() {
		if n, err := strconv.Atoi(method); err == nil && dir == "/file/bot"+token+"/" {
			reply = string(f.files[n])
		} else if dir != "/bot"+token+"/" {
			reply = refusal(401, "Unauthorized", "")
		} else if f.refuse != nil {
			reply = f.refuse(r)
		}
	})
	if reply == "" {
		reply = f.call(method, r)
	}
	var status struct {
		Code int `json:"error_code"`
	}
	if json.Unmarshal([]byte(reply), &status) == nil && status.Code != 0 {
		w.WriteHeader(status.Code)
	}
	fmt.Fprint(w, reply)
}

func (f *fake) call(method string, r *http.Request) string {
	switch method {
	case "getMe":
		return ok(`{"id":77,"is_bot":true,"username":"nano_bot"}`)
	case "getUpdates":
		return f.getUpdates(r)
	case "getFile":
		return ok(fmt.Sprintf(`{"file_path":%q}`, r.FormValue("file_id")))
	case "sendChatAction":
		f.screen.Typing()
	case "answerCallbackQuery":
		f.with(func() { f.answered++ })
	case "editMessageText":
		f.screen.Edit(r.FormValue("message_id"), f.shown(r))
		return ok(`{}`)
	default:
		return f.send(strings.ToLower(strings.TrimPrefix(method, "send")), r)
	}
	return ok("true")
}

func (f *fake) getUpdates(r *http.Request) string {
	offset, _ := strconv.Atoi(r.FormValue("offset"))
	if r.FormValue("allowed_updates") != `["message","callback_query"]` && r.Context().Err() == nil {
		f.t.Error("a poll lacks allowed_updates")
	}
	for ; ; time.Sleep(5 * time.Millisecond) {
		var batch []string
		f.with(func() {
			f.confirmed = max(f.confirmed, offset-1)
			for i := f.confirmed; i < len(f.updates) && len(batch) < 100; i++ {
				batch = append(batch, fmt.Sprintf(`{"update_id":%d,%s}`, i+1, f.updates[i]))
			}
		})
		if len(batch) > 0 || r.FormValue("timeout") == "0" || r.Context().Err() != nil {
			return ok("[" + strings.Join(batch, ",") + "]")
		}
	}
}

func (f *fake) send(kind string, r *http.Request) string {
	switch f.screen.Fault() {
	case channeltest.Throttle:
		return refusal(429, "Too Many Requests", `"retry_after":1`)
	case channeltest.Cut:
		panic(http.ErrAbortHandler)
	default:
	}
	post := channeltest.Post{Chat: r.FormValue("chat_id")}
	if topic := r.FormValue("message_thread_id"); topic != "" {
		post.Chat += "/" + topic
	}
	if file, header, err := r.FormFile(kind); err == nil {
		data, _ := io.ReadAll(file)
		post.File = &bus.File{Name: header.Filename, MediaType: kind, Data: data}
	} else {
		post.Text = f.shown(r)
	}
	var markup models.InlineKeyboardMarkup
	if json.Unmarshal([]byte(r.FormValue("reply_markup")), &markup) == nil {
		for _, b := range markup.InlineKeyboard[0] {
			post.Buttons = append(post.Buttons, bus.Button{Label: b.Text, Data: b.CallbackData})
		}
	}
	return ok(`{"message_id":` + f.screen.Show(post) + `}`)
}

func (f *fake) shown(r *http.Request) string {
	text := r.FormValue("text")
	if r.FormValue("parse_mode") == "HTML" {
		if text = tags.ReplaceAllString(text, ""); strings.ContainsAny(text, "<>") {
			f.t.Errorf("bad HTML: %q", r.FormValue("text"))
		}
		text = html.UnescapeString(text)
	}
	if n := split.Units(text); n == 0 || n > 4096 || !strings.Contains(r.FormValue("link_preview_options"), "true") {
		f.t.Errorf("a text of %d units, with previews %q", n, r.FormValue("link_preview_options"))
	}
	return text
}

func TestSuite(t *testing.T) {
	channeltest.Run(t, func(t *testing.T, screen *channeltest.Screen) channeltest.Platform { return newFake(t, screen) })
}
