package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant"
	"github.com/nanoagent/nanoagent/assistant/config"
	"github.com/nanoagent/nanoagent/assistant/internal/place"
	"github.com/nanoagent/nanoagent/service/cluster"
	"github.com/nanoagent/nanoagent/service/httpapi"
)

const (
	drainTimeout = 10 * time.Second
	readTimeout  = 10 * time.Second
)

func (c *call) serve(ctx context.Context) error {
	return c.withAssistant(ctx, func(cfg *config.Config, a *assistant.Assistant) error {
		token, tokenAt, err := apiToken(cfg)
		if err != nil {
			return err
		}
		address := cmp.Or(c.listen, net.JoinHostPort(cfg.API.Host, strconv.Itoa(cfg.API.Port)))
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
		if err != nil {
			return err
		}
		defer listener.Close()
		a.MCPStatus(ctx) // so that the first request need not wait

		opts := httpapi.Options{Owner: bearer(token), AllowEmptyOwner: true, AgentFor: a.Agent, Logger: c.logger(),
			// Whoever has the token is the assistant's own user, and may do all that the API offers.
			MayDecide:          func(*http.Request, nanoagent.Key, nanoagent.Pending, nanoagent.Decision) error { return nil },
			WritableMeta:       []string{"title"},
			AllowSteering:      true,
			AllowRewindAndFork: true,
		}
		if pool := a.Storage().Pool; pool != nil {
			fleet, err := cluster.Open(ctx, pool, cluster.Options{AgentFor: a.Agent, Logger: opts.Logger})
			if err == nil {
				err = fleet.Start(context.WithoutCancel(ctx))
			}
			if err != nil {
				return err
			}
			defer drain(ctx, fleet.Shutdown)
			opts.AgentFor, opts.Runner = nil, fleet
		}
		handler, err := httpapi.New(opts)
		if err != nil {
			return err
		}
		c.sayModel(cfg)
		c.say("Listening on http://%s\nSend \"Authorization: Bearer TOKEN\", with the token in %s", listener.Addr(), tokenAt)
		if tcp, ok := listener.Addr().(*net.TCPAddr); ok && !tcp.IP.IsLoopback() {
			c.note("warning: other machines can reach this address, and the token travels unencrypted; put TLS in front of it")
		}
		server := newServer(handler)
		failed := make(chan error, 1)
		go func() { failed <- server.Serve(listener) }()
		select {
		case err = <-failed:
		case <-ctx.Done():
		}
		drain(ctx, handler.Shutdown)
		drain(ctx, server.Shutdown)
		return errors.Join(err, server.Close())
	})
}

// newServer limits the time to read a whole request, not only its header, because the
// server reads what is left of a body even after a refusal. The handler may give a
// body more time, and the limit does not apply to a reply that streams.
func newServer(handler http.Handler) *http.Server {
	return &http.Server{Handler: handler, ReadTimeout: readTimeout, IdleTimeout: 2 * time.Minute}
}

// drain gives a shutdown its time. Turns that it cuts short can be resumed.
func drain(ctx context.Context, shutdown func(context.Context) error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
	defer cancel()
	_ = shutdown(ctx)
}

// apiToken returns the configured token, or one that is made once and kept in the home.
func apiToken(cfg *config.Config) (token, at string, err error) {
	if err := cfg.Need("api"); err != nil || cfg.API.Token != "" {
		return cfg.API.Token, "the setting api.token", err
	}
	at = filepath.Join(cfg.StateDir(), "api-token")
	token, err = place.ReadPath(at, 4<<10)
	if token = strings.TrimSpace(token); errors.Is(err, fs.ErrNotExist) || err == nil && token == "" {
		token = rand.Text()
		err = place.Write(at, []byte(token+"\n"))
	} else if strings.ContainsAny(token, "{\n") {
		err = fmt.Errorf("%s must be one line that holds only the token; delete it to have a new one made", at)
	}
	return token, at, err
}

// bearer lets in whoever has the token, as Owner "".
func bearer(token string) func(*http.Request) (string, error) {
	return func(r *http.Request) (string, error) {
		scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		if !strings.EqualFold(scheme, "Bearer") || subtle.ConstantTimeCompare([]byte(given), []byte(token)) != 1 {
			return "", errors.New("wrong token")
		}
		return "", nil
	}
}
