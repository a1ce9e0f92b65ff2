package openai

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strings"

	goopenai "github.com/sashabaranov/go-openai"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/codec"
	"github.com/nanoagent/nanoagent/internal/transport"
	"github.com/nanoagent/nanoagent/provider/catalog"
)

// Only functions reach go-openai's client, never a provider's methods, so the
// linker leaves it out of a program that calls none of them.

// Vendors' own limits are often lower.
const maxAudioBytes = 100 << 20

// Models returns the sorted names of a vendor's models.
func Models(ctx context.Context, vendor string, opts Options) ([]string, error) {
	e, err := resolve(vendor, opts)
	if err != nil {
		return nil, err
	}
	client, err := newClient(e, "data")
	if err != nil {
		return nil, err
	}
	list, err := client.ListModels(ctx)
	if err != nil || len(list.Models) == 0 {
		return nil, clientError(ctx, e, err, "it lists no models")
	}
	names := make([]string, len(list.Models))
	for i, m := range list.Models {
		names[i] = m.ID
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// Transcribe returns the words in a recording. The model is "vendor/model", or a
// vendor whose row has a TranscriptionModel. The extension of filename tells the vendor the format.
// The recording may hold up to 100 MiB.
func Transcribe(ctx context.Context, model string, opts Options, filename string, audio io.Reader) (string, error) {
	e, err := resolve(model, opts)
	if err != nil {
		return "", err
	}
	if !e.Named {
		if e.Info.Model = e.Spec.TranscriptionModel; e.Info.Model == "" {
			return "", fmt.Errorf("%w: %s has no default for transcription; %s", nanoagent.ErrUnknownModel, e.Info.Vendor, e.ModelHint())
		}
	}
	client, err := newClient(e, "text")
	if err != nil {
		return "", err
	}
	data, err := io.ReadAll(io.LimitReader(audio, maxAudioBytes+1))
	if err != nil {
		return "", fmt.Errorf("reading the recording: %w", err)
	}
	if len(data) == 0 || len(data) > maxAudioBytes {
		return "", fmt.Errorf("the recording must hold between 1 and %d bytes", maxAudioBytes)
	}
	name := "audio" + strings.Join(strings.Fields(filepath.Ext(filename)), "") // the rest is not the vendor's business
	resp, err := client.CreateTranscription(ctx, goopenai.AudioRequest{Model: e.Info.Model, FilePath: name, Reader: bytes.NewReader(data)})
	if err != nil {
		return "", clientError(ctx, e, err, "it is not a transcript")
	}
	return strings.TrimSpace(resp.Text), nil
}

func resolve(model string, opts Options) (*transport.Endpoint, error) {
	return transport.Resolve(model, opts, "openai", catalog.Chat, catalog.Responses)
}

// newClient returns a go-openai client that sends through our transport, and so has its keys, limits and errors.
// A reply must have the given member, which go-openai would take to be empty.
func newClient(e *transport.Endpoint, member string) (*goopenai.Client, error) {
	client, err := transport.NewClient(e)
	if err != nil {
		return nil, err
	}
	return goopenai.NewClientWithConfig(goopenai.ClientConfig{HTTPClient: doer(func(req *http.Request) (*http.Response, error) {
		call := transport.Call{Path: req.URL.Path, ContentType: req.Header.Get("Content-Type")}
		if req.Body != nil {
			body, err := io.ReadAll(req.Body)
			if err != nil {
				return nil, err
			}
			call.Body = [][]byte{body}
		}
		data, err := client.Fetch(req.Context(), call)
		if err != nil {
			return nil, err
		}
		var found codec.Value
		if err := codec.Scan(data, func(s *codec.Scanner) { found = s.Member(member) }); err != nil || !found.Present() {
			return nil, nanoagent.ErrBadReply
		}
		return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(data))}, nil
	})}), nil
}

func clientError(ctx context.Context, e *transport.Endpoint, err error, otherwise string) error {
	if _, ours := errors.AsType[*nanoagent.ProviderError](err); ours || err != nil && ctx.Err() != nil {
		return err
	}
	return &nanoagent.ProviderError{Kind: nanoagent.ErrBadReply, Model: e.Info, Message: otherwise}
}

type doer func(*http.Request) (*http.Response, error)

func (f doer) Do(req *http.Request) (*http.Response, error)        { return f(req) }
func (f doer) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }
