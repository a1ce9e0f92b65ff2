package config

import (
	"cmp"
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
)

var (
	saysExpired   = regexp.MustCompile(`(?i)expired|过期`)
	saysMaxTokens = regexp.MustCompile(`(?i)max_?(completion_?|output_?|new_?)?tokens`)
)

// explain replaces a hint that is meant for a programmer.
func (e Endpoint) explain(err error) error {
	if pe, ok := errors.AsType[*nanoagent.ProviderError](err); ok {
		pe.Hint = e.hint(pe)
	}
	return err
}

// hint names the cause of a failed call, and the setting to change.
func (e Endpoint) hint(pe *nanoagent.ProviderError) string {
	said := pe.Code + " " + pe.Message
	auth := pe.Is(nanoagent.ErrAuth)
	op, network := errors.AsType[*net.OpError](pe)
	switch {
	case network && op.Op == "proxyconnect", pe.Status == http.StatusProxyAuthRequired, pe.Status == 0 && strings.Contains(pe.Hint, "proxy"):
		if e.Options.HTTPClient != nil {
			return "the proxy is dead or refuses us: check " + e.Entry + ".proxy"
		}
		return "the proxy is dead or refuses us: " + pe.Hint
	case auth && !e.Info.HasKey && e.Folder:
		return "no key is sent, since this folder's file chose the address. Give it its own api_key, or name it with --config"
	case auth && !e.Info.HasKey:
		return strings.ReplaceAll(pe.Hint, "Options.APIKey", e.Entry+".api_key")
	case pe.Status/100 == 4 && saysExpired.MatchString(said), auth && e.keyExpired():
		return "the token has expired: get a new one for " + cmp.Or(e.KeyFrom, e.Entry)
	case auth:
		return fmt.Sprintf("the key (%s) is wrong, or is not for this address", e.KeyFrom)
	case pe.Is(nanoagent.ErrUnknownModel):
		return fmt.Sprintf(`check the model's name (%s); "nanoagent models" lists them`, e.ModelFrom)
	case pe.Is(nanoagent.ErrBadRequest) && saysMaxTokens.MatchString(said) && !strings.Contains(strings.ToLower(said), "unsupported"):
		return "max_tokens is too large for this model: lower " + e.MaxTokensFrom
	case pe.Status == http.StatusNotFound:
		return fmt.Sprintf("wrong base URL (%s), protocol or model's name", e.URLFrom)
	case network && op.Op == "dial":
		return fmt.Sprintf("wrong base URL (%s), or the server is down", e.URLFrom)
	}
	return strings.ReplaceAll(pe.Hint, "Settings.MaxTokens", "max_tokens")
}

// keyExpired reports whether the key is a JSON Web Token whose time has passed.
func (e Endpoint) keyExpired() bool {
	parts := strings.Split(cmp.Or(e.Options.APIKey, e.Options.Getenv(e.Info.KeyVar)), ".")
	if len(parts) != 3 {
		return false
	}
	var claims struct{ Exp float64 }
	payload, err := base64.RawURLEncoding.DecodeString(parts[1])
	return err == nil && json.Unmarshal(payload, &claims) == nil && claims.Exp > 0 && claims.Exp < float64(time.Now().Unix())
}
