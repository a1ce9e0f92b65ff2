package wechat

import (
	"crypto/md5"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/channel/channeltest"
	"github.com/nanoagent/nanoagent/assistant/internal/split"
)

const (
	token   = "bot@im.bot:verySECRET"
	testKey = "0123456789abcdef"
)

// A fake is the iLink API and its CDN.
type fake struct {
	*httptest.Server
	t      *testing.T
	screen *channeltest.Screen

	mu       sync.Mutex
	messages []string
	spent    map[string]int // by context token
	files    map[string][]byte
	uploads  map[string]call
	refused  int // calls with another token
}

type call struct {
	Buffer string `json:"get_updates_buf"`
	Base   struct {
		Version string `json:"channel_version"`
	} `json:"base_info"`
	Msg struct {
		To       string `json:"to_user_id"`
		ClientID string `json:"client_id"`
		Type     int    `json:"message_type"`
		Context  string `json:"context_token"`
		Items    []item `json:"item_list"`
	}
	FileKey, AESKey, RawFileMD5 string
	RawSize, FileSize           int
	MediaType                   int    `json:"media_type"`
	Ticket                      string `json:"typing_ticket"`
}

func newFake(t *testing.T, screen *channeltest.Screen) *fake {
	f := &fake{t: t, screen: screen, spent: map[string]int{}, files: map[string][]byte{}, uploads: map[string]call{}}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /ilink/bot/", f.api)
	mux.HandleFunc("/cdn/", f.cdn)
	f.Server = httptest.NewServer(mux)
	t.Cleanup(f.Close)
	return f
}

func (f *fake) with(do func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	do()
}

func (f *fake) Channel() bus.Channel {
	c, err := New(Options{Token: token, BaseURL: f.URL, CDNURL: f.URL + "/cdn", HTTPClient: f.Client()})
	if err != nil {
		f.t.Fatal(err)
	}
	return c
}

func (f *fake) Token() string { return token }
func (f *fake) Drop()         { f.CloseClientConnections() }
func (f *fake) Redeliver() {
	f.with(func() { f.messages = append(f.messages, f.messages[len(f.messages)-1]) })
}

func (f *fake) Write(m channeltest.Message) {
	f.mu.Lock()
	defer f.mu.Unlock()
	n := len(f.messages)
	it := fmt.Sprintf(`"type":1,"text_item":{"text":%q}`, m.Text)
	if m.File != nil {
		f.files[fmt.Sprint("a+", n)], _ = encrypt([]byte(testKey), m.File.Data)
		switch stored := fmt.Sprintf(`"media":{"encrypt_query_param":"a+%d","aes_key":%q}`, n, base64.StdEncoding.EncodeToString([]byte(testKey))); {
		case m.Voice:
			it = `"type":3,"voice_item":{` + stored + `}`
		case m.File.MediaType == "image/png":
			it = fmt.Sprintf(`"type":2,"image_item":{"aeskey":"%x","media":{"full_url":"%s/cdn/download?encrypted_query_param=a%%2B%d"}}`, testKey, f.URL, n)
		default:
			it = fmt.Sprintf(`"type":4,"file_item":{%s,"file_name":%q,"len":"%d"}`, stored, m.File.Name, len(m.File.Data))
		}
	}
	// A float64 could not tell these ids apart.
	f.messages = append(f.messages, fmt.Sprintf(
		`{"message_id":74000000000000000%02d,"create_time_ms":10000000000%02[1]d,"from_user_id":%q,"message_type":1,"context_token":"%[2]s/%[1]d","item_list":[{%[3]s}]}`, n, m.From, it))
}

func (f *fake) api(w http.ResponseWriter, r *http.Request) {
	var c call
	data, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	uin, _ := base64.StdEncoding.DecodeString(r.Header.Get("X-WECHAT-UIN"))
	_, err = strconv.ParseUint(string(uin), 10, 32)
	fixed := r.Header.Get("AuthorizationType") + " " + r.Header.Get("iLink-App-Id") + " " + r.Header.Get("iLink-App-ClientVersion")
	if err != nil || json.Unmarshal(data, &c) != nil || c.Base.Version != "2.4.6" || fixed != "ilink_bot_token bot 132102" {
		f.t.Errorf("a bad request: %v %s", r.Header, data)
	}
	switch method := path.Base(r.URL.Path); {
	case r.Header.Get("Authorization") != "Bearer "+token:
		f.with(func() { f.refused++ })
		fmt.Fprint(w, `{"errcode":-14,"errmsg":"session timeout"}`)
	case method == "getupdates":
		f.getUpdates(w, r, c)
	case method == "sendmessage":
		f.with(func() { f.send(w, c) })
	case method == "getuploadurl":
		f.with(func() { f.uploads[c.FileKey] = c })
		fmt.Fprint(w, `{"upload_param":"slot"}`)
	case method == "getconfig":
		fmt.Fprint(w, `{"typing_ticket":"ticket"}`)
	case method == "sendtyping" && c.Ticket == "ticket":
		f.screen.Typing()
	}
}

func (f *fake) getUpdates(w http.ResponseWriter, r *http.Request, c call) {
	from, _ := strconv.Atoi(c.Buffer)
	for ; r.Context().Err() == nil; time.Sleep(5 * time.Millisecond) {
		var batch []string
		if f.with(func() { batch = f.messages[from:] }); len(batch) > 0 {
			fmt.Fprintf(w, `{"msgs":[%s],"get_updates_buf":"%d"}`, strings.Join(batch, ","), from+len(batch))
			return
		}
	}
}

func (f *fake) send(w http.ResponseWriter, c call) {
	switch fault := f.screen.Fault(); {
	case fault == channeltest.Throttle:
		w.Header().Set("Retry-After", "1")
		w.WriteHeader(http.StatusTooManyRequests)
		return
	case fault == channeltest.Cut:
		panic(http.ErrAbortHandler)
	case !strings.HasPrefix(c.Msg.Context, c.Msg.To+"/") || len(c.Msg.Items) != 1 || c.Msg.Type != 2 || c.Msg.ClientID == "":
		f.t.Errorf("a bad message: %+v", c.Msg)
		return
	case f.spent[c.Msg.Context] == 10:
		f.screen.Hold()
		fmt.Fprint(w, `{"ret":-2}`)
		return
	}
	f.spent[c.Msg.Context]++
	post := channeltest.Post{Chat: c.Msg.To}
	switch it := c.Msg.Items[0]; it.Type {
	case 1:
		if post.Text = it.Text.Text; split.Units(post.Text) > 1800 {
			f.t.Error("a text is too long")
		}
	case 2:
		post.File = f.open(it.Image, 1)
	default:
		post.File = f.open(it.File, 3)
	}
	f.screen.Show(post)
	fmt.Fprint(w, `{}`)
}

func (f *fake) open(c *content, mediaType int) *bus.File {
	up, sealed := f.uploads[c.Media.Param], f.files[c.Media.Param]
	digits, _ := base64.StdEncoding.DecodeString(c.Media.Key)
	key, _ := hex.DecodeString(string(digits))
	data, err := decrypt(key, sealed)
	sized := c.ImageSize == len(sealed) || string(c.Length) == strconv.Itoa(len(data))
	if err != nil || !sized || up.AESKey != string(digits) || up.MediaType != mediaType || c.Media.Packing != 1 ||
		up.FileSize != len(sealed) || up.RawSize != len(data) || up.RawFileMD5 != fmt.Sprintf("%x", md5.Sum(data)) {
		f.t.Errorf("the item %+v does not match the upload %+v: %v", c, up, err)
	}
	return &bus.File{Name: c.Name, Data: data}
}

func (f *fake) cdn(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Authorization") != "" {
		f.t.Error("the CDN was sent the token")
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if query := r.URL.Query(); r.Method == http.MethodPost {
		f.files[query.Get("filekey")], _ = io.ReadAll(r.Body)
		w.Header().Set("x-encrypted-param", query.Get("filekey"))
	} else {
		_, _ = w.Write(f.files[query.Get("encrypted_query_param")])
	}
}

func TestSuite(t *testing.T) {
	channeltest.Run(t, func(t *testing.T, screen *channeltest.Screen) channeltest.Platform { return newFake(t, screen) })
}
