// Package wechat is a [bus.Channel] for a personal WeChat account, through
// Tencent's iLink bot API. [Login] signs in by QR code.
//
// There are only direct chats, and a chat and its sender are both the user's id.
// A user's message buys about ten replies; the host holds any more until the next.
package wechat

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/channel/internal/link"
)

const (
	defaultBase = "https://ilinkai.weixin.qq.com"

	codeSpent   = -2
	codeExpired = -14
)

var (
	// ErrNoLogin means that there is neither a token nor an account file.
	ErrNoLogin = errors.New(`not signed in to WeChat: run "nanoagent login wechat"`)

	errExpired = errors.New(`the WeChat login has expired: run "nanoagent login wechat"`)
)

// Options configure a [Channel] or a [Login].
type Options struct {
	// Token is a bot token got elsewhere. Empty means the one in AccountFile.
	Token string

	// AccountFile is where [Login] keeps the account. A channel whose login has
	// expired watches it for a new one.
	AccountFile string

	BaseURL  string // empty means https://ilinkai.weixin.qq.com, or where the login said to go
	CDNURL   string // for media that come without an address; empty means https://novac2c.cdn.weixin.qq.com/c2c
	RouteTag string // the header SKRouteTag; empty means none
	Version  string // of Tencent's plugin, whose protocol this speaks; empty means "2.4.6"

	// HTTPClient may name a proxy; nil uses the environment's. A Timeout under a
	// minute would cut polls and uploads short.
	HTTPClient *http.Client
}

// A Channel is one signed-in account.
type Channel struct {
	*client
	started chan struct{} // closed once there is a host
	start   sync.Once

	remembering sync.Mutex // held while a chat's recent messages are rewritten

	mu      sync.Mutex
	host    bus.Host
	account Account
	expired bool
	sent    map[string]int    // by user, since their last message
	tickets map[string]string // by user, while typing is shown
}

var _ interface {
	bus.Channel
	bus.Typer
	bus.Downloader
} = (*Channel)(nil)

// New checks opts and reads the account. It makes no request.
func New(opts Options) (*Channel, error) {
	cl, err := newClient(opts)
	if err != nil {
		return nil, err
	}
	c := &Channel{client: cl, started: make(chan struct{}), sent: map[string]int{}, tickets: map[string]string{}}
	if c.account, err = cl.currentAccount(); err != nil {
		return nil, err
	}
	return c, nil
}

// Info implements [bus.Channel].
func (c *Channel) Info() bus.Info {
	return bus.Info{Name: "wechat", MaxText: maxText - len(lastNote), MaxFile: link.MaxFile, Metered: true, TypingEvery: 5 * time.Second}
}

// call posts to the API as the account, unless its login is known to have expired.
func (c *Channel) call(ctx context.Context, method string, body fields, result any) error {
	c.mu.Lock()
	account, expired := c.account, c.expired
	c.mu.Unlock()
	if expired {
		return errExpired
	}
	body["base_info"] = fields{"channel_version": c.opts.Version, "bot_agent": "nanoagent/1"}
	err := c.request(ctx, account, method, body, result)
	if errors.Is(err, errExpired) {
		return errExpired
	}
	secret, _ := body["context_token"].(string)
	if msg, ok := body["msg"].(fields); ok {
		secret, _ = msg["context_token"].(string)
	}
	return link.Scrub(err, account.Token, secret)
}

// fields is a JSON object in a request.
type fields map[string]any

// A client speaks the protocol, signed in or not.
type client struct {
	opts       Options
	version    int
	api, files *http.Client
}

func newClient(opts Options) (*client, error) {
	var baseErr, cdnErr, versionErr error
	opts.BaseURL, baseErr = link.Base(cmp.Or(opts.BaseURL, defaultBase))
	opts.CDNURL, cdnErr = link.Base(cmp.Or(opts.CDNURL, "https://novac2c.cdn.weixin.qq.com/c2c"))
	opts.Version = cmp.Or(opts.Version, "2.4.6")
	var major, minor, patch uint8
	if _, err := fmt.Sscanf(opts.Version, "%d.%d.%d", &major, &minor, &patch); err != nil {
		versionErr = fmt.Errorf("the version %q should look like 2.4.6", opts.Version)
	}
	if err := cmp.Or(baseErr, cdnErr, versionErr); err != nil {
		return nil, fmt.Errorf("wechat: %w", err)
	}
	return &client{
		opts: opts, version: int(major)<<16 | int(minor)<<8 | int(patch),
		api: link.Client(opts.HTTPClient, link.MaxReply), files: link.Client(opts.HTTPClient, link.MaxFile+blockSize),
	}, nil
}

// tencent reports whether an address is on base's host, or is Tencent's.
func tencent(address, base string) bool { return link.Trusted(address, base, "qq.com", "wechat.com") }

// follow returns the API address that a login named, if it may have the token.
// A BaseURL of the user's own is never left for Tencent's.
func (c *client) follow(address string) string {
	address, err := link.Base(address)
	if err == nil && (link.Trusted(address, c.opts.BaseURL) || c.opts.BaseURL == defaultBase && tencent(address, defaultBase)) {
		return address
	}
	return c.opts.BaseURL
}

// request makes one call, a GET if body is nil.
func (c *client) request(ctx context.Context, as Account, path string, body fields, result any) (err error) {
	method, data := http.MethodGet, []byte(nil)
	if body != nil {
		method = http.MethodPost
		if data, err = json.Marshal(body); err != nil {
			return err
		}
	}
	req, err := http.NewRequestWithContext(ctx, method, c.follow(as.BaseURL)+"/ilink/bot/"+path, bytes.NewReader(data))
	if err != nil {
		return err
	}
	c.sign(req.Header, as.Token)
	resp, err := c.api.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if err := link.Refusal(resp); err != nil {
		return err
	}
	if data, err = io.ReadAll(resp.Body); err != nil {
		return err
	}
	return decode(data, result)
}

func (c *client) sign(h http.Header, token string) {
	h.Set("Content-Type", "application/json")
	h.Set("AuthorizationType", "ilink_bot_token")
	h.Set("X-WECHAT-UIN", base64.StdEncoding.EncodeToString(fmt.Append(nil, rand.Uint32())))
	h.Set("iLink-App-Id", "bot")
	h.Set("iLink-App-ClientVersion", strconv.Itoa(c.version))
	if token != "" {
		h.Set("Authorization", "Bearer "+token)
	}
	if c.opts.RouteTag != "" {
		h.Set("SKRouteTag", c.opts.RouteTag)
	}
}

// decode reads a reply of status 200, which is also how failures come.
func decode(data []byte, result any) error {
	if len(data) == 0 {
		return nil
	}
	var status struct {
		Ret     int    `json:"ret"`
		Code    int    `json:"errcode"`
		Message string `json:"errmsg"`
	}
	if err := json.Unmarshal(data, &status); err != nil {
		return fmt.Errorf("reading WeChat's reply: %w", err)
	}
	switch {
	case status.Ret == codeExpired || status.Code == codeExpired:
		return errExpired
	case status.Ret == codeSpent || status.Code == codeSpent:
		return fmt.Errorf("%w (code %d %s)", bus.ErrHold, codeSpent, status.Message)
	case status.Ret != 0 || status.Code != 0:
		return fmt.Errorf("refused by WeChat: ret %d, errcode %d %s", status.Ret, status.Code, status.Message)
	case result == nil:
		return nil
	}
	return json.Unmarshal(data, result)
}
