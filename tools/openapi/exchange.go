package openapi

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/text"
)

const (
	maxRedirects = 5
	maxCause     = 500
)

// An exchange is one call's request and its redirects. It adds the host's credentials below
// the http.Client, so that they are in no URL that the client quotes or passes on as a referrer.
type exchange struct {
	*endpoint
	fromModel []field
	secrets   secrets
	writeDone bool // the server answered a write with 303, and points to its result
}

func (e *endpoint) call(ctx context.Context, args json.RawMessage) ([]nanoagent.Part, error) {
	req, err := e.newRequest(ctx, args)
	if err != nil {
		return nil, err
	}
	x := &exchange{endpoint: e, fromModel: fieldsOf(req)}
	parts, err := x.send(req)
	if err != nil && x.writeDone {
		err = fmt.Errorf("the server accepted the request, so do not repeat it. Only fetching its result failed: %w", err)
	}
	return parts, err
}

func (x *exchange) send(req *http.Request) ([]nanoagent.Part, error) {
	client := *x.api.opts.Client
	client.Transport, client.CheckRedirect = x, x.checkRedirect
	resp, err := client.Do(req)
	if err != nil {
		return nil, x.failure(err)
	}
	defer resp.Body.Close()
	return x.result(resp)
}

// checkRedirect follows no redirect to another origin, since the host's transport may add
// credentials to any request. Nor does it let a write become a GET, whose success would pass
// for the write's, unless the server says by 303 that the write is done.
func (x *exchange) checkRedirect(req *http.Request, via []*http.Request) error {
	changesMethod := req.Method != via[len(via)-1].Method && req.Response.StatusCode != http.StatusSeeOther
	if !sameOrigin(req.URL, x.server) || changesMethod || len(via) > maxRedirects {
		return http.ErrUseLastResponse
	}
	x.writeDone = x.writeDone || !x.ReadOnly() && req.Response.StatusCode == http.StatusSeeOther
	if check := x.api.opts.Client.CheckRedirect; check != nil {
		return check(req, via)
	}
	return nil
}

// RoundTrip implements [http.RoundTripper].
func (x *exchange) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	x.addFixedValues(req)
	if err := x.authorize(req); err != nil {
		if req.Body != nil {
			req.Body.Close()
		}
		return nil, &authorizeError{err}
	}
	x.dropOverridden(req)
	x.noteCredentials(req)
	resp, err := cmp.Or(x.api.opts.Client.Transport, http.DefaultTransport).RoundTrip(req)
	if resp != nil && resp.Request != nil {
		x.noteCredentials(resp.Request) // it shows what the host's transport added
	}
	return resp, err
}

// addFixedValues adds Options.Headers, and the query and password of the server's URL.
func (x *exchange) addFixedValues(req *http.Request) {
	if user := x.server.User; user != nil {
		password, _ := user.Password()
		req.SetBasicAuth(user.Username(), password)
	}
	for name, values := range x.api.headers {
		switch {
		case name == "Host":
			req.Host = values[0]
		case name == "Cookie" && req.Header.Get(name) != "":
			req.Header.Set(name, req.Header.Get(name)+"; "+values[0])
		case name != "Content-Type" || req.Header.Get(name) == "": // a body knows its own type
			req.Header.Set(name, values[0])
		}
	}
	present, missing := req.URL.Query(), url.Values{}
	for name, values := range x.fixedQuery {
		if !present.Has(name) { // a redirect may have kept it
			missing[name] = values
		}
	}
	req.URL.RawQuery = strings.Trim(req.URL.RawQuery+"&"+missing.Encode(), "&")
}

func (x *exchange) authorize(req *http.Request) error {
	if x.api.opts.Authorize == nil {
		return nil
	}
	before := fieldsOf(req)
	err := x.api.opts.Authorize(req)
	for _, f := range added(before, fieldsOf(req)) {
		x.secrets.add(f.value)
	}
	return err
}

// dropOverridden removes the model's value wherever Authorize or the cookie jar added
// one of the same name, since a server may read whichever comes first.
func (x *exchange) dropOverridden(req *http.Request) {
	fromHost := map[location]bool{}
	for _, f := range added(x.fromModel, fieldsOf(req)) {
		fromHost[f.location] = true
	}
	overridden := map[field]bool{}
	for _, f := range x.fromModel {
		if fromHost[f.location] {
			overridden[f] = true
		}
	}
	if len(overridden) > 0 {
		removeFields(req, overridden)
	}
}

// noteCredentials remembers the values in a request that the model did not give and that are named as credentials.
func (x *exchange) noteCredentials(req *http.Request) {
	for _, f := range added(x.fromModel, fieldsOf(req)) {
		if f.in == inCookie || x.api.apiKeys[f.location] || credentialName.MatchString(f.name) {
			x.secrets.add(f.value)
		}
	}
	if user, password, ok := req.BasicAuth(); ok {
		x.secrets.add(cmp.Or(password, user)) // some APIs take the key as the user's name
	}
}

// An authorizeError hides its cause's text, which may quote a credential.
type authorizeError struct{ cause error }

func (e *authorizeError) Error() string {
	return "the request was not sent: the application could not supply its credentials"
}

func (e *authorizeError) Unwrap() error { return e.cause }

// A requestError has a text that is safe to show, and still matches its cause.
type requestError struct {
	text  string
	cause error
}

func (e *requestError) Error() string { return e.text }
func (e *requestError) Unwrap() error { return e.cause }

// failure describes a request that got no reply.
func (x *exchange) failure(err error) error {
	if refused, ok := errors.AsType[*authorizeError](err); ok {
		return refused
	}
	message := "the request failed: " + x.causeOf(err)
	if !x.ReadOnly() && !x.writeDone {
		message += ". It may have taken effect, so check before you repeat it"
	}
	return &requestError{message, err}
}

// causeOf gives only the innermost error's text, since those around it quote URLs.
func (x *exchange) causeOf(err error) string {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return text.Short(x.secrets.hide(err.Error()), maxCause)
}
