// Package openai speaks OpenAI's two protocols, Chat Completions and Responses,
// to any vendor that serves them. It also bridges to github.com/sashabaranov/go-openai.
//
// Package provider reaches every protocol; import this one to link no other.
package openai

import (
	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/codec"
	"github.com/nanoagent/nanoagent/provider/catalog"
)

// Options are those of every protocol: see [catalog.Options].
type Options = catalog.Options

// New returns a provider for "vendor/model". A name that starts with no vendor's is a model of OpenAI's.
func New(model string, opts Options) (nanoagent.LLMProvider, error) {
	return codec.New(newFormat, model, opts, "openai", catalog.Chat, catalog.Responses)
}

func newFormat(m codec.Model) codec.Format {
	if m.Protocol == catalog.Responses {
		return &responses{m}
	}
	return &chat{m}
}

func appendDataURL(dst []byte, json string, file *nanoagent.Part) []byte {
	return codec.AppendBase64(dst, json, "data:"+file.MediaType+";base64,", file.Data)
}

// schemaMembers describes an answer's schema. Strict mode would make optional fields required.
func schemaMembers(schema string) string {
	if ok, optional := codec.Strict(schema); ok && optional == 0 {
		return `"name":"answer","strict":true,"schema":` + schema
	}
	return `"name":"answer","strict":false,"schema":` + schema
}
