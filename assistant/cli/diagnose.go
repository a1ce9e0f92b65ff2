package cli

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant/config"
)

var (
	saysExpired   = regexp.MustCompile(`(?i)expired|过期`)
	saysMaxTokens = regexp.MustCompile(`(?i)max_?(completion_?|output_?|new_?)?tokens`)
)

// diagnose names the cause of a failed call, and the setting to change.
func diagnose(ctx context.Context, e config.Endpoint, err error) string {
	pe, ok := errors.AsType[*nanoagent.ProviderError](err)
	if !ok {
		pe = &nanoagent.ProviderError{}
	}
	said := pe.Code + " " + pe.Message
	op, network := errors.AsType[*net.OpError](err)
	switch {
	case ctx.Err() != nil:
		return fmt.Sprintf("no answer within %v: check the base URL (%s) and any proxy", callTimeout, e.URLFrom)
	case network && op.Op == "proxyconnect", pe.Status == http.StatusProxyAuthRequired, pe.Status == 0 && strings.Contains(pe.Hint, "proxy"):
		return "the proxy is dead or refuses us: " + pe.Hint
	case pe.Is(nanoagent.ErrAuth) && !e.Info.HasKey:
		return "there is no key"
	case pe.Status/100 == 4 && saysExpired.MatchString(said), pe.Is(nanoagent.ErrAuth) && expired(e):
		return fmt.Sprintf("the token has expired: get a new one for %s", e.KeyFrom)
	case pe.Is(nanoagent.ErrAuth):
		return fmt.Sprintf("the key (%s) is wrong, or is not for %s", e.KeyFrom, e.Info.BaseURL)
	case pe.Is(nanoagent.ErrQuota):
		return "the account's quota is spent"
	case pe.Is(nanoagent.ErrUnknownModel):
		return fmt.Sprintf("unknown model %q (%s)%s", e.Info.Model, e.ModelFrom, served(ctx, e))
	case pe.Is(nanoagent.ErrContextFull), saysMaxTokens.MatchString(said) && !strings.Contains(strings.ToLower(said), "unsupported"):
		return fmt.Sprintf("max_tokens is too large for this model: lower %s", cmp.Or(e.MaxTokensFrom, "it, with agent.max_tokens"))
	case errors.Is(err, nanoagent.ErrTruncated):
		return fmt.Sprintf("max_tokens is too small to finish thinking: raise %s", cmp.Or(e.MaxTokensFrom, "it, with agent.max_tokens"))
	case pe.Is(nanoagent.ErrBadReply), pe.Status == http.StatusNotFound, network && op.Op == "dial":
		return fmt.Sprintf("wrong base URL, or the server is down: no model answers at %s (%s)", e.Info.BaseURL, e.URLFrom)
	case nanoagent.Retryable(err):
		return "the vendor is busy or failing: try again later"
	}
	return "the call failed"
}

// expired reports whether the key is a JSON Web Token whose time has passed.
func expired(e config.Endpoint) bool {
	parts := strings.Split(cmp.Or(e.Options.APIKey, e.Options.Getenv(e.Info.KeyVar)), ".")
	if len(parts) != 3 {
		return false
	}
	var claims struct{ Exp float64 }
	payload, err := base64.RawURLEncoding.DecodeString(parts[1])
	return err == nil && json.Unmarshal(payload, &claims) == nil && claims.Exp > 0 && claims.Exp < float64(time.Now().Unix())
}

func served(ctx context.Context, e config.Endpoint) string {
	names, err := e.List(ctx)
	if err != nil || len(names) == 0 {
		return ""
	}
	if len(names) > 10 {
		names = append(names[:10], "…")
	}
	return "; this server has " + strings.Join(names, ", ")
}
