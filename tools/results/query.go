package results

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/itchyny/gojq"
)

// A programError is the failure of a jq program. Its message may quote the result.
type programError struct{ message string }

func (e *programError) Error() string { return e.message }

func (r *reader) query(ctx context.Context, whole, program string, offset, room int) (excerpt, error) {
	ctx, cancel := context.WithTimeout(ctx, workTimeout)
	defer cancel()
	parsed, err := gojq.Parse(program)
	if err != nil {
		return excerpt{}, err
	}
	var documents []any
	decoder := json.NewDecoder(strings.NewReader(whole))
	decoder.UseNumber()
	for {
		var v any
		if err := decoder.Decode(&v); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return excerpt{}, errors.New("the result is not JSON; use search or offset")
		}
		documents = append(documents, v)
	}
	var input any = documents
	if len(documents) == 1 {
		input = documents[0]
	}
	var out strings.Builder
	for outputs := parsed.RunWithContext(ctx, input); out.Len() <= offset+room; {
		v, ok := outputs.Next()
		if !ok {
			break
		}
		if err, ok := v.(error); ok {
			return excerpt{}, &programError{err.Error()}
		}
		data, _ := gojq.Marshal(v)
		fmt.Fprintf(&out, "%s\n", data)
	}
	return page(out.String(), min(offset, out.Len()), room), nil
}
