package store

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/optional"
)

const (
	// maxInline is the size up to which a file costs less in its record than apart from it.
	maxInline = 1024

	// maxInlineDecided is the same for the text of a result from outside, which is seldom long.
	maxInlineDecided = 64 << 10

	neverApart = math.MaxInt

	// A record of an earlier version keeps its files, since the releases that read it know no Blob.
	firstVersionWithBlobs = 2
)

// ErrMissingFile says that a record names a file which its store does not have.
var ErrMissingFile = errors.New("is missing")

// Files holds the bytes of files by name. A name is the SHA-256 of the bytes, in lower-case hex.
type Files map[string][]byte

// WithoutFiles is [nanoagent.FileSkipper.WithoutFiles] for any store.
func WithoutFiles(sessions nanoagent.SessionStore) nanoagent.SessionStore {
	if skipper, ok := optional.As[nanoagent.FileSkipper](sessions); ok {
		return skipper.WithoutFiles()
	}
	return sessions
}

// SplitFiles is for the Append of a [nanoagent.FileSkipper]. It returns the records with a Blob in
// place of the Data of each file over 1 KiB and of the Text of each long result, and those bytes as
// files, which must be durable no later than the records. A result is long if its message has a Preview,
// or if it is in a decision and over 64 KiB. SplitFiles leaves its argument as it is, and shares memory with it.
func SplitFiles(records []nanoagent.Record) (split []nanoagent.Record, files Files, err error) {
	split = records
	for i := range records {
		hasLarge, hasBlob := false, false
		eachPart(&records[i], func(p *nanoagent.Part, maxText int) {
			hasLarge, hasBlob = hasLarge || belongsApart(p, maxText), hasBlob || p.Blob != ""
		})
		if hasBlob {
			return nil, nil, fmt.Errorf("record %d has a part with a Blob, which only a store may set: a part needs its Data or Text", records[i].Seq)
		}
		if !hasLarge || records[i].V < firstVersionWithBlobs {
			continue
		}
		if files == nil {
			split, files = slices.Clone(records), Files{}
		}
		unshareParts(&split[i])
		eachPart(&split[i], func(p *nanoagent.Part, maxText int) {
			if !belongsApart(p, maxText) {
				return
			}
			var data []byte
			if p.Kind == nanoagent.PartText {
				data, p.Text = []byte(p.Text), ""
			} else {
				data, p.Data = p.Data, nil
			}
			p.Blob = fileName(data)
			files[p.Blob] = data
		})
	}
	return split, files, nil
}

func belongsApart(p *nanoagent.Part, maxText int) bool {
	if p.Kind == nanoagent.PartText {
		return len(p.Text) > maxText
	}
	return len(p.Data) > maxInline
}

// JoinFiles undoes [SplitFiles], in place. If the records name any files, it calls read once with
// their names, which are distinct and well formed. read returns those that the session has, in
// memory that the records may keep. A file that it lacks is [ErrMissingFile].
func JoinFiles(records []nanoagent.Record, read func(names []string) (Files, error)) error {
	type use struct {
		part *nanoagent.Part
		seq  int64
	}
	var names []string
	uses := map[string][]use{}
	for i := range records {
		eachPart(&records[i], func(p *nanoagent.Part, _ int) {
			if p.Blob == "" {
				return
			}
			if uses[p.Blob] == nil {
				names = append(names, p.Blob)
			}
			uses[p.Blob] = append(uses[p.Blob], use{p, records[i].Seq})
		})
	}
	if len(names) == 0 {
		return nil
	}
	for _, name := range names {
		if sum, err := hex.DecodeString(name); err != nil || len(sum) != sha256.Size {
			return fmt.Errorf("record %d is damaged: %.80q is not the name of a file", uses[name][0].seq, name)
		}
	}
	files, err := read(names)
	if err != nil {
		return err
	}
	for _, name := range names {
		data, found := files[name]
		if !found {
			return fmt.Errorf("the file %s of record %d %w", name, uses[name][0].seq, ErrMissingFile)
		}
		if fileName(data) != name {
			return fmt.Errorf("the file %s of record %d is damaged: its bytes have changed", name, uses[name][0].seq)
		}
		for i, u := range uses[name] {
			switch u.part.Blob = ""; {
			case u.part.Kind == nanoagent.PartText:
				u.part.Text = string(data)
			case i > 0:
				u.part.Data = bytes.Clone(data) // each part is the caller's to change
			default:
				u.part.Data = data
			}
		}
	}
	return nil
}

func fileName(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// eachPart visits every part that a record holds, with the most text that stays in the record at that place.
func eachPart(rec *nanoagent.Record, visit func(p *nanoagent.Part, maxText int)) {
	inParts := func(parts []nanoagent.Part, maxText int) {
		for i := range parts {
			visit(&parts[i], maxText)
		}
	}
	inHistory := func(msgs []nanoagent.Message, waits []nanoagent.BackgroundWait) {
		for i := range msgs {
			if msgs[i].Preview != "" {
				inParts(msgs[i].Parts, maxInline)
			} else {
				inParts(msgs[i].Parts, neverApart)
			}
		}
		for i := range waits {
			if d := waits[i].Decision; d != nil && d.Result != nil {
				inParts(d.Result.Parts, maxInlineDecided)
			}
		}
	}
	for ; rec != nil; rec = rec.Sub {
		inHistory(rec.Messages, rec.Background)
		for i := range rec.Decisions {
			if result := rec.Decisions[i].Result; result != nil {
				inParts(result.Parts, maxInlineDecided)
			}
		}
		if c := rec.Checkpoint; c != nil {
			inHistory(c.Context, c.Background)
		}
	}
}

// unshareParts gives rec its own copy of each part that [eachPart] visits, and of what leads to it.
func unshareParts(rec *nanoagent.Record) {
	rec.Messages = cloneEach(rec.Messages, unshareMessage)
	rec.Background = cloneEach(rec.Background, unshareWait)
	rec.Decisions = cloneEach(rec.Decisions, unshareDecision)
	rec.Sub = cloneOne(rec.Sub, unshareParts)
	rec.Checkpoint = cloneOne(rec.Checkpoint, func(c *nanoagent.Checkpoint) {
		c.Context = cloneEach(c.Context, unshareMessage)
		c.Background = cloneEach(c.Background, unshareWait)
	})
}

func unshareMessage(m *nanoagent.Message) { m.Parts = slices.Clone(m.Parts) }

func unshareWait(w *nanoagent.BackgroundWait) { w.Decision = cloneOne(w.Decision, unshareDecision) }

func unshareDecision(d *nanoagent.Decision) {
	d.Result = cloneOne(d.Result, func(out *nanoagent.Output) { out.Parts = slices.Clone(out.Parts) })
}

func cloneEach[T any](items []T, unshare func(*T)) []T {
	items = slices.Clone(items)
	for i := range items {
		unshare(&items[i])
	}
	return items
}

func cloneOne[T any](item *T, unshare func(*T)) *T {
	if item != nil {
		item = new(*item)
		unshare(item)
	}
	return item
}
