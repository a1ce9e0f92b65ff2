package httpapi

import (
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nanoagent/nanoagent/internal/jsonx"
)

const (
	maxStops     = 100
	maxStopBytes = 1000
)

// stops are the sequences before which an answer ends. They are applied to the
// answer rather than given to the vendor, where they could cut a tool call.
type stops []string

func (s *stops) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	if dec.PeekKind() != '"' {
		return json.UnmarshalDecode(dec, (*[]string)(s), jsonx.Lenient)
	}
	*s = stops{""}
	return json.UnmarshalDecode(dec, &(*s)[0], jsonx.Lenient)
}

// cut returns the answer up to its first stop.
func (s stops) cut(answer string) string {
	end := len(answer)
	for _, stop := range s {
		if i := strings.Index(answer, stop); i >= 0 && stop != "" {
			end = min(end, i)
		}
	}
	return answer[:end]
}

// safe returns as much of a draft as is in the answer whatever follows.
func (s stops) safe(draft string) string {
	end := len(s.cut(draft))
	for _, stop := range s {
		for i := max(len(draft)-len(stop), 0); i < end; i++ {
			if strings.HasPrefix(stop, draft[i:]) {
				end = i
			}
		}
	}
	return draft[:end]
}
