// Package link is what the platform channels share of HTTP: clients that keep a
// token on its host, bounded replies, and errors without secrets.
package link

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/internal/retry"
	"github.com/nanoagent/nanoagent/internal/text"
)

// The largest bodies that are read.
const (
	MaxReply = 16 << 20
	MaxFile  = 100 << 20
)

// Client returns a copy of given, which may be nil, that follows no redirect and
// fails a body of more than limit bytes.
func Client(given *http.Client, limit int64) *http.Client {
	client := *cmp.Or(given, &http.Client{})
	client.Transport = bounded{Transport(given), limit}
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &client
}

// Transport returns what a client, which may be nil, sends with.
// HTTP/2 is made to ping: a poll's deadline ends only its own stream, and the next
// poll would use the same dead connection.
func Transport(client *http.Client) http.RoundTripper {
	given := http.DefaultTransport
	if client != nil && client.Transport != nil {
		given = client.Transport
	}
	t, ok := given.(*http.Transport)
	if !ok {
		return given
	}
	t = t.Clone()
	t.HTTP2 = cmp.Or(t.HTTP2, &http.HTTP2Config{})
	t.HTTP2.SendPingTimeout = cmp.Or(t.HTTP2.SendPingTimeout, time.Minute)
	return t
}

type bounded struct {
	next  http.RoundTripper
	limit int64
}

func (b bounded) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := b.next.RoundTrip(req)
	if err == nil {
		resp.Body = http.MaxBytesReader(nil, resp.Body, b.limit)
	}
	return resp, err
}

// Base checks an address to which paths will be added.
func Base(address string) (string, error) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || strings.ContainsAny(address, "?#") {
		return "", errors.New("a base URL needs http:// or https:// and a host, and takes no query")
	}
	return strings.TrimRight(address, "/"), nil
}

// Token checks a token, and drops the space that pasting leaves round it.
func Token(token string) (string, error) {
	token = strings.TrimSpace(token)
	if token == "" {
		return "", errors.New("the token is missing")
	}
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", errors.New("the token holds a space, or a character that no token has")
	}
	return token, nil
}

// Trusted reports whether an address that a server gave is on base's host and as
// secure as base, or is encrypted and within one of the platform's domains.
func Trusted(address, base string, domains ...string) bool {
	u, err := url.Parse(address)
	b, baseErr := url.Parse(base)
	if err != nil || baseErr != nil {
		return false
	}
	host, secure := strings.ToLower(u.Hostname()), u.Scheme == "https" || u.Scheme == "wss"
	if strings.EqualFold(host, b.Hostname()) {
		return secure || b.Scheme == "http"
	}
	return secure && slices.ContainsFunc(domains, func(d string) bool { return strings.HasSuffix("."+host, "."+d) })
}

// Scrub returns err without the secrets and without its request's address, which
// is often signed. Of what err wraps, it keeps only the marks of package bus and
// the end of a context.
func Scrub(err error, secrets ...string) error {
	if err == nil {
		return nil
	}
	message := err.Error()
	later, again := errors.AsType[*bus.RetryError](err)
	if again {
		message = later.Err.Error()
	}
	if e, ok := errors.AsType[*url.Error](err); ok {
		message = strings.Replace(message, e.Error(), e.Err.Error(), 1)
	}
	for _, secret := range secrets {
		if secret != "" {
			message = strings.NewReplacer(secret, "***", url.QueryEscape(secret), "***").Replace(message)
		}
	}
	clean := &scrubbed{message: text.Short(message, 500)}
	for _, mark := range []error{bus.ErrPermanent, bus.ErrHold, context.Canceled, context.DeadlineExceeded} {
		if errors.Is(err, mark) {
			clean.marks = append(clean.marks, mark)
		}
	}
	if again {
		return bus.RetryAfter(later.Wait, clean)
	}
	return clean
}

type scrubbed struct {
	message string
	marks   []error
}

func (e *scrubbed) Error() string   { return e.message }
func (e *scrubbed) Unwrap() []error { return e.marks }

// Refusal returns the error for a reply whose status is not 200.
func Refusal(resp *http.Response) error {
	err := fmt.Errorf("HTTP %d %s", resp.StatusCode, http.StatusText(resp.StatusCode))
	switch resp.StatusCode {
	case http.StatusOK:
		return nil
	case http.StatusTooManyRequests:
		seconds, _ := strconv.ParseUint(resp.Header.Get("Retry-After"), 10, 16)
		return bus.RetryAfter(time.Duration(max(seconds, 1))*time.Second, err)
	case http.StatusBadRequest, http.StatusRequestEntityTooLarge:
		return bus.Permanent(err)
	}
	return err
}

// Get opens a file. One that is gone or forbidden is a permanent error.
func Get(ctx context.Context, client *http.Client, address string) (io.ReadCloser, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, bus.Permanent(err)
	}
	resp, err := client.Do(req)
	if err != nil {
		return nil, err
	}
	if err = Refusal(resp); err == nil {
		return resp.Body, nil
	}
	resp.Body.Close()
	if resp.StatusCode < 500 && resp.StatusCode != http.StatusTooManyRequests {
		err = bus.Permanent(err)
	}
	return nil, err
}

// FileName returns a name that cannot end the header of a form's part.
func FileName(name string) string {
	return cmp.Or(strings.Join(strings.FieldsFunc(name, unicode.IsControl), "_"), "file")
}

// Breathe keeps a long poll that came back empty at once from spinning.
func Breathe(ctx context.Context, began time.Time) error {
	retry.Sleep(ctx, 200*time.Millisecond-time.Since(began))
	return ctx.Err()
}
