package store

import (
	"cmp"
	"errors"
	"fmt"
	"iter"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/jsonx"
)

const maxDepth = 10_000 // of the JSON decoder

// Encode returns each record as one line of JSON, without its newline. The error
// is [nanoagent.ErrConflict] unless their numbers go on from last.
func Encode(last int64, records []nanoagent.Record) ([][]byte, error) {
	lines := make([][]byte, len(records))
	for i := range records {
		rec := &records[i]
		if rec.Seq != last+1 || rec.Seq < 1 {
			return nil, fmt.Errorf("%w: record %d cannot follow %d", nanoagent.ErrConflict, rec.Seq, last)
		}
		var err error
		if lines[i], err = jsonx.Marshal(rec); err != nil {
			return nil, fmt.Errorf("encoding record %d: %w", rec.Seq, err)
		}
		// The encoder counts a call's nesting from its arguments, and the decoder from the record.
		if len(lines[i]) > maxDepth && !jsontext.Value(lines[i]).IsValid(jsonx.Lenient) {
			return nil, fmt.Errorf("record %d is nested over %d deep, and could not be read again", rec.Seq, maxDepth)
		}
		last++
	}
	return lines, nil
}

// Decode reads one line of [Encode]. It refuses a newer version, some of which it would drop.
func Decode(line []byte) (rec nanoagent.Record, err error) {
	err = json.Unmarshal(line, &rec, jsonx.Lenient)
	switch {
	case err != nil: // a newer version explains it best
		err = cmp.Or((&nanoagent.Record{V: rec.V, Seq: rec.Seq}).Validate(), err)
	case rec.Seq < 1:
		err = errors.New(`it has no "seq"`)
	default:
		err = rec.Validate()
	}
	return rec, err
}

// Records makes the result of [nanoagent.SessionStore.Records] from a function
// that visits records until told to stop. Its error ends the sequence.
func Records(walk func(visit func(nanoagent.Record) bool) error) iter.Seq2[nanoagent.Record, error] {
	return func(yield func(nanoagent.Record, error) bool) {
		if err := walk(func(rec nanoagent.Record) bool { return yield(rec, nil) }); err != nil {
			yield(nanoagent.Record{}, err)
		}
	}
}
