package web

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/nanoagent/nanoagent/internal/text"
)

const maxAnswerBytes = 4 << 20

// Brave searches with the Brave Search API.
type Brave struct {
	APIKey     string       // required
	BaseURL    string       // empty means https://api.search.brave.com
	HTTPClient *http.Client // nil means [http.DefaultClient]; redirects are never followed
}

// Search implements [Searcher].
func (b Brave) Search(ctx context.Context, query string, count int) ([]Result, error) {
	var answer struct {
		Web struct { // absent if nothing was found
			Results []struct{ Title, URL, Description string }
		}
	}
	err := apiCall{
		engine: "Brave", client: b.HTTPClient, base: cmp.Or(b.BaseURL, "https://api.search.brave.com"), path: "/res/v1/web/search",
		query:     url.Values{"q": {query}, "count": {strconv.Itoa(count)}, "text_decorations": {"false"}},
		keyHeader: "X-Subscription-Token", key: b.APIKey,
	}.do(ctx, &answer)
	var results []Result
	for _, r := range answer.Web.Results {
		results = append(results, Result{plainText(ctx, r.Title), r.URL, plainText(ctx, r.Description)})
	}
	return results, err
}

// Tavily searches with the Tavily API.
type Tavily struct {
	APIKey     string       // required
	BaseURL    string       // empty means https://api.tavily.com
	HTTPClient *http.Client // nil means [http.DefaultClient]; redirects are never followed
}

// Search implements [Searcher].
func (t Tavily) Search(ctx context.Context, query string, count int) ([]Result, error) {
	body, err := json.Marshal(struct {
		Query string `json:"query"`
		Count int    `json:"max_results"`
	}{query, count})
	if err != nil {
		return nil, err
	}
	var answer struct{ Results contents }
	err = apiCall{
		engine: "Tavily", client: t.HTTPClient, base: cmp.Or(t.BaseURL, "https://api.tavily.com"), path: "/search", body: body,
		keyHeader: "Authorization", keyPrefix: "Bearer ", key: t.APIKey,
	}.do(ctx, &answer)
	return answer.Results.results(), err
}

// SearXNG searches with a SearXNG instance, whose settings must list json under search.formats.
type SearXNG struct {
	BaseURL    string       // required; it may be a private address, and may hold a user and password
	HTTPClient *http.Client // nil means [http.DefaultClient]; redirects are never followed
}

// Search implements [Searcher].
func (s SearXNG) Search(ctx context.Context, query string, _ int) ([]Result, error) {
	var answer struct {
		Results contents
		Failed  json.RawMessage `json:"unresponsive_engines"`
	}
	err := apiCall{
		engine: "SearXNG", client: s.HTTPClient, base: s.BaseURL, path: "/search",
		query: url.Values{"q": {query}, "format": {"json"}}, forbidden: " (is json listed under search.formats in its settings?)",
	}.do(ctx, &answer)
	if err == nil && len(answer.Results) == 0 && bytes.ContainsRune(answer.Failed, '"') {
		err = fmt.Errorf("SearXNG found nothing, and some of its engines failed: %s", text.Short(string(answer.Failed), 300))
	}
	return answer.Results.results(), err
}

// contents are results as Tavily and SearXNG write them.
type contents []struct{ Title, URL, Content string }

func (c contents) results() []Result {
	var results []Result
	for _, r := range c {
		results = append(results, Result{r.Title, r.URL, r.Content})
	}
	return results
}

// An apiCall is one request to a search engine: a POST if it has a body.
type apiCall struct {
	engine, base, path        string
	client                    *http.Client
	query                     url.Values
	body                      []byte
	keyHeader, keyPrefix, key string
	forbidden                 string // what a 403 may mean
}

func (c apiCall) do(ctx context.Context, answer any) error {
	c.key = strings.TrimSpace(c.key)
	req, err := c.request(ctx)
	if err == nil {
		err = c.send(req, answer)
	}
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("%s search: %w", c.engine, ctx.Err())
	}
	if e, ok := errors.AsType[*url.Error](err); ok {
		err = e.Err // without the URL
	}
	message := err.Error()
	secret := c.key
	if secret == "" && req != nil {
		secret, _ = req.URL.User.Password()
	}
	if secret != "" { // a broken reply is quoted, and may echo it
		message = strings.ReplaceAll(message, secret, "[key]")
	}
	return fmt.Errorf("%s search: %s", c.engine, text.Short(message, 300))
}

func (c apiCall) request(ctx context.Context) (*http.Request, error) {
	u, err := url.Parse(c.base)
	if err != nil || u.Host == "" {
		return nil, errors.New("BaseURL must be an http or https URL")
	}
	u.Path, u.RawQuery = strings.TrimSuffix(strings.TrimRight(u.Path, "/"), c.path)+c.path, c.query.Encode()
	method := http.MethodGet
	if c.body != nil {
		method = http.MethodPost
	}
	req, err := http.NewRequestWithContext(ctx, method, u.String(), bytes.NewReader(c.body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Accept", "application/json")
	req.Header.Set("User-Agent", userAgent)
	if c.body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	if c.keyHeader != "" {
		if c.key == "" {
			return nil, errors.New("no API key is set")
		}
		req.Header.Set(c.keyHeader, c.keyPrefix+c.key)
	}
	return req, nil
}

func (c apiCall) send(req *http.Request, answer any) error {
	client := *cmp.Or(c.client, http.DefaultClient)
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		// The body is left out: it may echo the key, in any encoding.
		return fmt.Errorf("the server answered %d %s%s", resp.StatusCode, http.StatusText(resp.StatusCode), c.hint(resp.StatusCode))
	}
	if err := json.NewDecoder(io.LimitReader(resp.Body, maxAnswerBytes)).Decode(answer); err != nil {
		return fmt.Errorf("the answer is not the expected JSON of up to %d MiB: %w", maxAnswerBytes>>20, err)
	}
	return nil
}

func (c apiCall) hint(status int) string {
	switch {
	case status/100 == 3:
		return " (redirects are not followed; check BaseURL)"
	case status == http.StatusForbidden && c.forbidden != "":
		return c.forbidden
	case c.key != "" && status/100 == 4 && status != http.StatusTooManyRequests:
		return " (check the API key, its quota, and that the query has at most 400 characters)"
	}
	return ""
}
