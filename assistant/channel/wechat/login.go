package wechat

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/skip2/go-qrcode"

	"github.com/nanoagent/nanoagent/assistant/channel/internal/link"
	"github.com/nanoagent/nanoagent/assistant/internal/termtext"
)

const (
	maxCodes    = 3
	maxFailures = 5 // of polls, in a row
)

var errStaleCode = errors.New("the QR code was not confirmed in time")

// A Prompter is the person's side of a [Login].
type Prompter interface {
	// ShowCode shows content as a QR code. It is called again if the code expires.
	ShowCode(content string) error

	// AskDigits returns the number that the phone shows, if it shows one.
	AskDigits(ctx context.Context) (string, error)
}

// Login signs in by QR code. If opts.AccountFile is set, it saves the account
// there, for only this user to read.
func Login(ctx context.Context, opts Options, person Prompter) (Account, error) {
	c, err := newClient(opts)
	if err == nil && opts.AccountFile != "" { // before anyone reaches for a phone
		err = os.MkdirAll(filepath.Dir(opts.AccountFile), 0o700)
	}
	if err != nil {
		return Account{}, err
	}
	for try := 1; ; try++ {
		account, err := c.login(ctx, person)
		if errors.Is(err, errStaleCode) && try < maxCodes {
			continue
		}
		if err == nil && opts.AccountFile != "" {
			err = writeAccount(opts.AccountFile, account)
		}
		return account, err
	}
}

func (c *client) login(ctx context.Context, person Prompter) (Account, error) {
	var code struct {
		ID      string `json:"qrcode"`
		Content string `json:"qrcode_img_content"`
	}
	call, cancel := context.WithTimeout(ctx, pollWait)
	defer cancel()
	if err := c.request(call, Account{}, "get_bot_qrcode?bot_type=3", fields{"local_token_list": []string{}}, &code); err != nil {
		return Account{}, fmt.Errorf("getting a QR code: %w", link.Scrub(err))
	}
	if code.ID == "" || code.Content == "" {
		return Account{}, errors.New("no QR code came from WeChat")
	}
	if err := person.ShowCode(code.Content); err != nil {
		return Account{}, err
	}
	return c.awaitScan(ctx, code.ID, person)
}

type scan struct {
	Status   string `json:"status"`
	Redirect string `json:"redirect_host"`
	Token    string `json:"bot_token"`
	BotID    string `json:"ilink_bot_id"`
	UserID   string `json:"ilink_user_id"`
	BaseURL  string `json:"baseurl"`
}

func (c *client) awaitScan(ctx context.Context, code string, person Prompter) (Account, error) {
	base, query := c.opts.BaseURL, url.Values{"qrcode": {code}}
	for {
		s, err := c.scanStatus(ctx, base, query)
		if err != nil {
			return Account{}, err
		}
		switch s.Status {
		case "scaned": // sic
			query.Del("verify_code")
		case "scaned_but_redirect":
			scheme, _, _ := strings.Cut(base, "://")
			base = c.follow(scheme + "://" + s.Redirect)
		case "need_verifycode":
			digits, err := person.AskDigits(ctx)
			if err != nil {
				return Account{}, err
			}
			query.Set("verify_code", digits)
		case "expired", "verify_code_blocked":
			return Account{}, fmt.Errorf("%w (%s)", errStaleCode, s.Status)
		case "binded_redirect":
			account, err := c.currentAccount()
			if err != nil {
				err = errors.New("this WeChat account is already connected, but its token is not here: disconnect the bot in WeChat, and sign in again")
			}
			return account, err
		case "confirmed":
			if s.Token == "" {
				return Account{}, errors.New("the login was confirmed, but no token came with it")
			}
			if s.BaseURL != "" {
				base = c.follow(s.BaseURL)
			}
			return Account{Token: s.Token, BotID: s.BotID, UserID: s.UserID, BaseURL: base}, nil
		}
	}
}

// scanStatus polls until there is an answer.
func (c *client) scanStatus(ctx context.Context, base string, query url.Values) (s scan, err error) {
	for failures := 0; failures < maxFailures; {
		began := time.Now()
		call, cancel := context.WithTimeout(ctx, pollWait+pollMargin)
		err = c.request(call, Account{BaseURL: base}, "get_qrcode_status?"+query.Encode(), nil, &s)
		cancel()
		if stop := link.Breathe(ctx, began); err == nil || stop != nil {
			if err == nil && s.Status == "confirmed" {
				stop = nil // the token would be lost
			}
			return s, stop
		}
		if !errors.Is(err, context.DeadlineExceeded) {
			failures++
		}
	}
	return s, fmt.Errorf("waiting for the scan: %w", link.Scrub(err))
}

// Terminal returns a [Prompter] that draws on out and reads digits from in.
// If a login is cancelled while it asks, one read of in stays pending.
func Terminal(in io.Reader, out io.Writer) Prompter { return terminal{bufio.NewReader(in), out} }

type terminal struct {
	in  *bufio.Reader
	out io.Writer
}

func (t terminal) ShowCode(content string) error {
	code, err := qrcode.New(content, qrcode.Low)
	if err != nil {
		return err
	}
	var b strings.Builder
	for line := range strings.Lines(code.ToSmallString(false)) {
		// White on black whatever the theme, or the code may come out inverted.
		b.WriteString("\x1b[97;40m" + strings.TrimSuffix(line, "\n") + "\x1b[0m\n")
	}
	_, err = fmt.Fprintf(t.out, "%sScan this with WeChat, and confirm on the phone.\nIt holds %s\n", &b, termtext.Clean(content))
	return err
}

func (t terminal) AskDigits(ctx context.Context) (string, error) {
	fmt.Fprint(t.out, "Type the number that your phone shows: ")
	var line string
	done := make(chan error, 1)
	go func() {
		var err error
		line, err = t.in.ReadString('\n')
		done <- err
	}()
	select {
	case <-ctx.Done():
		return "", ctx.Err()
	case err := <-done:
		if line = strings.TrimSpace(line); line == "" && err != nil {
			return "", fmt.Errorf("reading the number: %w", err)
		}
		return line, nil
	}
}
