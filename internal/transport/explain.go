package transport

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/nanoagent/nanoagent"
)

const (
	webPage  = "an HTML page: "
	checkURL = "check the base URL and the protocol, and whether a proxy or a login page is in the way"
)

// reported is an error body that has yet to be classified.
type reported struct{ body []byte }

func (r *reported) Error() string { return "the vendor reported an error" }

// Reported is the error for a body or an event in which the vendor says that it failed.
func Reported(body []byte) error { return &reported{slices.Clone(body)} }

// Unexpected is the error for a body that is not a model's reply.
func Unexpected(body []byte) error {
	if f := parseFault(body); f.marked || f.message != "" && len(f.labels) > 0 {
		return Reported(body)
	}
	return &nanoagent.ProviderError{Kind: nanoagent.ErrBadReply, Message: "got " + describe(body), Hint: checkURL}
}

// describe returns a body as text, or only the words of a web page.
func describe(body []byte) string {
	s := strings.TrimSpace(string(body[:min(len(body), maxErrorBody)]))
	if !strings.HasPrefix(s, "<") {
		return s
	}
	markup := regexp.MustCompile(`(?is)<script.*?(?:</script>|$)|<style.*?(?:</style>|$)|<[^>]*>`)
	return webPage + markup.ReplaceAllString(s, " ")
}

// explain completes an error and takes the secrets out of it.
func (x *exchange) explain(err error) error {
	e, ok := errors.AsType[*nanoagent.ProviderError](err)
	if r, isBody := errors.AsType[*reported](err); isBody {
		e = x.classify(r.body)
	} else if !ok {
		e = &nanoagent.ProviderError{Kind: nanoagent.ErrBadReply, Err: err}
	}
	e.Model, e.Status = x.Info, x.status()
	secrets := x.secrets()
	e.Message, e.Code, e.Hint = clean(e.Message, secrets), clean(e.Code, secrets), cmp.Or(e.Hint, x.hint(e))
	if cause := e.Err; cause != nil {
		if said := clean(cause.Error(), secrets); said != cause.Error() {
			e.Err = &cleaned{said, func(target error) bool { return errors.Is(cause, target) }}
		}
	}
	return e
}

func (x *exchange) classify(body []byte) *nanoagent.ProviderError {
	f := parseFault(body)
	if f.message == "" {
		f.message = describe(body)
	}
	e := &nanoagent.ProviderError{Code: f.code, Message: f.message}
	if strings.HasPrefix(f.message, webPage) { // its words are no vendor's
		f.message = ""
		if x.status() != http.StatusUnauthorized && x.status() != http.StatusProxyAuthRequired {
			e.Hint = cmp.Or(x.proxyHint(), checkURL)
		}
	}
	e.RetryAfter = cmp.Or(waitInHeader(x.replyHeader()), f.retryAfter, waitInMessage(f.message))
	e.Kind = gatherEvidence(&f, x.status(), x.Spec.ErrorCodes[f.code], e.RetryAfter).kind()
	if e.Is(errTooLargeForRate) {
		e.RetryAfter = 0 // Groq names a wait, though none would help
	}
	if to, err := x.resp.Location(); err == nil && x.status()/100 == 3 {
		e.Kind, e.Message = nanoagent.ErrBadReply, fmt.Sprintf("it redirects to %s://%s%s", to.Scheme, to.Host, to.Path)
		e.Hint = "a key goes only to the address it was given for; if that is the vendor, make it the base URL"
	}
	return e
}

func (x *exchange) hint(e *nanoagent.ProviderError) string {
	switch {
	case e.Status == http.StatusProxyAuthRequired:
		return cmp.Or(x.proxyHint(), "check the proxy's credentials")
	case e.Is(nanoagent.ErrAuth):
		return x.keyHint()
	case e.Is(nanoagent.ErrQuota):
		return "check the account's balance and limits"
	case e.Is(nanoagent.ErrUnknownModel):
		return x.ModelHint()
	case e.Is(errTooLargeForRate):
		return "shorten the history or the tools' results, lower Settings.MaxTokens, or have the account's limit raised"
	case e.Is(nanoagent.ErrContextFull):
		return "shorten the history or the tools' results, lower Settings.MaxTokens, or use a model with a larger window"
	case e.Status == http.StatusBadGateway || e.Status == http.StatusGatewayTimeout:
		return x.proxyHint()
	case e.Is(nanoagent.ErrBadReply) && e.Status >= 400:
		return "check the base URL, the protocol and the model's name"
	default:
		return ""
	}
}

// broken is the error for a connection that failed or fell silent.
func (x *exchange) broken(kind, err error) error {
	if x.watch.fired.Load() {
		return x.watch.timedOut(kind)
	}
	if errors.Is(err, errFlood) {
		return &nanoagent.ProviderError{Kind: nanoagent.ErrBadReply, Err: err, Hint: checkURL}
	}
	if u, ok := errors.AsType[*url.Error](err); ok {
		err = u.Err // the URL may hold secrets
	}
	e := &nanoagent.ProviderError{Kind: kind, Err: err}
	op, network := errors.AsType[*net.OpError](err)
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted || errors.Is(err, http.ErrSchemeMismatch) {
		e.Kind, e.Hint = nanoagent.ErrBadReply, "check the base URL's scheme and the server's certificate"
	} else if x.resp == nil && (x.opts.HTTPClient == nil || network && op.Op == "proxyconnect") {
		e.Hint = x.proxyHint()
	}
	if e.Hint == "" && network && op.Op == "dial" {
		e.Hint = "check the base URL, and that a server runs at " + x.base.Host
	}
	return e
}

// proxy returns the proxy that the environment names for the request.
// It is the process's environment, which net/http reads, not Options.Getenv.
func (x *exchange) proxy() *url.URL {
	proxy, _ := http.ProxyFromEnvironment(&http.Request{URL: x.base})
	return proxy
}

func (x *exchange) proxyHint() string {
	proxy := x.proxy()
	if proxy == nil {
		return ""
	}
	variable := strings.ToUpper(x.base.Scheme) + "_PROXY"
	if os.Getenv(variable) == "" {
		variable = strings.ToLower(variable)
	}
	return fmt.Sprintf("check the proxy at %s, which %s names, or add %s to NO_PROXY", proxy.Host, variable, x.base.Hostname())
}
