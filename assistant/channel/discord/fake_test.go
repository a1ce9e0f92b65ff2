package discord

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/gorilla/websocket"

	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/channel/channeltest"
	"github.com/nanoagent/nanoagent/assistant/internal/split"
)

const token = "Nzc.very.SECRET"

// A fake is Discord's API, gateway and CDN.
type fake struct {
	*httptest.Server
	t      *testing.T
	screen *channeltest.Screen

	mu       sync.Mutex
	conn     *websocket.Conn
	session  int      // 0 before the first
	over     bool     // the session cannot be resumed
	events   []string // of the session; the sequence of the first is 2
	messages []string // all, with ids from 1
	files    [][]byte
	nonces   map[string]string
	calls    []string // what the bot did that a screen does not show
	greeting func(*websocket.Conn)
	interval int
}

func newFake(t *testing.T, screen *channeltest.Screen) *fake {
	f := &fake{t: t, screen: screen, nonces: map[string]string{}}
	mux := http.NewServeMux()
	api := func(method, path string, h http.HandlerFunc) {
		mux.HandleFunc(method+" /api/v9"+path, func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Authorization") != "Bot "+token {
				t.Errorf("%s lacks the token", path)
			}
			f.with(func() { h(w, r) })
		})
	}
	api("GET", "/gateway", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, `{"url":%q}`, f.socketURL("new")) })
	api("POST", "/channels/{chat}/messages", f.send)
	api("PATCH", "/channels/{chat}/messages/{id}", func(_ http.ResponseWriter, r *http.Request) {
		screen.Edit(r.PathValue("id"), f.body(r).Content)
	})
	api("GET", "/channels/{chat}/messages", f.history)
	api("GET", "/channels/{chat}/messages/{id}", func(w http.ResponseWriter, r *http.Request) {
		n, _ := strconv.Atoi(r.PathValue("id"))
		fmt.Fprint(w, f.messages[n-1])
	})
	api("POST", "/channels/{chat}/typing", func(http.ResponseWriter, *http.Request) { screen.Typing() })
	api("POST", "/interactions/{id}/{token}/callback", func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		f.calls = append(f.calls, string(body))
	})
	mux.HandleFunc("GET /cdn/{n}", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			t.Error("the CDN was sent the token")
		}
		n, _ := strconv.Atoi(r.PathValue("n"))
		f.with(func() { _, _ = w.Write(f.files[n]) })
	})
	mux.HandleFunc("GET /socket/{kind}/", f.socket)
	f.Server = httptest.NewServer(mux)
	t.Cleanup(f.Close)
	return f
}

func (f *fake) with(do func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	do()
}

func (f *fake) socketURL(kind string) string { return "ws" + f.URL[4:] + "/socket/" + kind }

func (f *fake) client() *Channel {
	c, err := New(Options{Token: token, BaseURL: f.URL, HTTPClient: f.Client()})
	if err != nil {
		f.t.Fatal(err)
	}
	return c
}

func (f *fake) Channel() bus.Channel { return f.client() }
func (f *fake) Token() string        { return token }
func (f *fake) Redeliver()           { f.with(func() { f.emit(f.events[len(f.events)-1]) }) }

func (f *fake) Drop() {
	f.CloseClientConnections()
	f.with(func() { f.conn.Close() })
}

func (f *fake) Write(m channeltest.Message) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if m.Press != "" {
		f.emit(fmt.Sprintf(`"t":"INTERACTION_CREATE","d":{"id":"9%d","type":3,"token":"press-token","channel_id":%q,"user":{"id":%q},"data":{"custom_id":%q}}`,
			len(f.events), channeltest.User, m.From, m.Press))
		return
	}
	content := fmt.Sprintf(`"content":%q`, m.Text)
	if m.File != nil {
		content = fmt.Sprintf(`"attachments":[{"id":"5","filename":%q,"url":"%s/cdn/%d"}]`, m.File.Name, f.URL, len(f.files))
		f.files = append(f.files, m.File.Data)
	}
	if m.Voice {
		content += `,"flags":8192`
	}
	f.messages = append(f.messages, fmt.Sprintf(`{"id":"%d","channel_id":%q,"author":{"id":%[2]q},%s}`, len(f.messages)+1, m.From, content))
	f.emit(`"t":"MESSAGE_CREATE","d":` + f.messages[len(f.messages)-1])
}

func (f *fake) emit(event string) {
	f.events = append(f.events, event)
	f.replay(len(f.events))
}

// replay sends the events after a sequence number.
func (f *fake) replay(after int) {
	for i := max(after-1, 0); i < len(f.events) && f.conn != nil; i++ {
		tell(f.conn, `{"op":0,"s":%d,%s}`, i+2, f.events[i])
	}
}

func tell(conn *websocket.Conn, format string, args ...any) {
	_ = conn.WriteMessage(websocket.TextMessage, fmt.Appendf(nil, format, args...)) // the bot may have gone
}

type frame struct {
	Op int
	D  struct {
		Token   string
		Intents int
		Session string `json:"session_id"`
		Seq     int
	}
}

func (f *fake) socket(w http.ResponseWriter, r *http.Request) {
	conn, err := new(websocket.Upgrader).Upgrade(w, r, nil)
	if err != nil {
		return
	}
	defer conn.Close()
	f.with(func() { tell(conn, `{"op":10,"d":{"heartbeat_interval":%d}}`, cmp.Or(f.interval, 41250)) })
	for {
		_, data, err := conn.ReadMessage()
		if websocket.IsCloseError(err, 1000, 1001) {
			f.t.Error("the bot ended its session")
		}
		if err != nil {
			return
		}
		var in frame
		_ = json.Unmarshal(data, &in) // a heartbeat's d is a number
		f.with(func() { f.hear(conn, r.PathValue("kind"), in) })
	}
}

func (f *fake) hear(conn *websocket.Conn, kind string, in frame) {
	switch {
	case f.greeting != nil:
		f.greeting(conn)
	case in.Op == 1:
		tell(conn, `{"op":11}`)
	case in.D.Token != "Bot "+token || in.Op == 2 && in.D.Intents != 37377:
		f.t.Errorf("a bad introduction: %+v", in)
	case in.Op == 2:
		if f.session++; f.session > 1 { // the first stands for one that began before anyone wrote
			f.events = nil
		}
		f.conn, f.over, f.calls = conn, false, append(f.calls, "identify")
		tell(conn, `{"op":0,"s":1,"t":"READY","d":{"user":{"id":"77"},"session_id":"s%d","resume_gateway_url":%q}}`, f.session, f.socketURL("resume"))
		f.replay(1)
	case f.over || kind != "resume" || in.D.Session != fmt.Sprint("s", f.session):
		tell(conn, `{"op":9,"d":false}`)
	default:
		f.conn, f.calls = conn, append(f.calls, "resume")
		f.replay(in.D.Seq)
		f.emit(`"t":"RESUMED","d":{}`)
	}
}

func (f *fake) history(w http.ResponseWriter, r *http.Request) {
	after, _ := strconv.Atoi(r.FormValue("after"))
	page := slices.DeleteFunc(slices.Clone(f.messages[after:]), func(m string) bool {
		return !strings.Contains(m, `"channel_id":"`+r.PathValue("chat"))
	})
	page = page[:min(len(page), 100)]
	slices.Reverse(page)
	fmt.Fprint(w, "["+strings.Join(page, ",")+"]")
}

type body struct {
	Content, Nonce string
	Enforce        bool                            `json:"enforce_nonce"`
	Mentions       struct{ Parse json.RawMessage } `json:"allowed_mentions"`
	Components     []struct {
		Components []struct {
			Label string
			ID    string `json:"custom_id"`
		}
	}
}

func (f *fake) body(r *http.Request) (b body) {
	data := []byte(r.FormValue("payload_json"))
	if len(data) == 0 {
		data, _ = io.ReadAll(r.Body)
	}
	if err := json.Unmarshal(data, &b); err != nil || string(b.Mentions.Parse) != "[]" || split.Units(b.Content) > 2000 {
		f.t.Errorf("a message is too long or could ping: %s", data)
	}
	return b
}

// send shows a message even when it cuts the reply: the nonce makes the retry safe.
func (f *fake) send(w http.ResponseWriter, r *http.Request) {
	b, fault := f.body(r), f.screen.Fault()
	if fault == channeltest.Throttle {
		http.Error(w, `{"message":"You are being rate limited.","retry_after":1.05}`, http.StatusTooManyRequests)
		return
	}
	post := channeltest.Post{Chat: r.PathValue("chat"), Text: b.Content}
	for _, row := range b.Components {
		for _, button := range row.Components {
			post.Buttons = append(post.Buttons, bus.Button{Label: button.Label, Data: button.ID})
		}
	}
	if file, header, err := r.FormFile("files[0]"); err == nil {
		data, _ := io.ReadAll(file)
		post.File = &bus.File{Name: header.Filename, Data: data}
	}
	if !b.Enforce || f.nonces[b.Nonce] == "" {
		f.nonces[b.Nonce] = f.screen.Show(post)
	}
	if fault == channeltest.Cut {
		panic(http.ErrAbortHandler)
	}
	fmt.Fprintf(w, `{"id":%q}`, f.nonces[b.Nonce])
}

func TestSuite(t *testing.T) {
	channeltest.Run(t, func(t *testing.T, screen *channeltest.Screen) channeltest.Platform { return newFake(t, screen) })
}
