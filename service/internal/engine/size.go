package engine

import "github.com/nanoagent/nanoagent"

// recordBytes is about how much memory the contents of rec take.
func recordBytes(rec *nanoagent.Record) int {
	n := messageBytes(rec.Messages) + decisionBytes(rec.Decisions)
	for _, p := range rec.Pending {
		n += len(p.Call.Args) + len(p.Payload)
	}
	for _, w := range rec.Background {
		n += len(w.Pending.Call.Args) + len(w.Pending.Payload)
	}
	if rec.Sub != nil {
		n += recordBytes(rec.Sub)
	}
	if rec.Checkpoint != nil {
		n += messageBytes(rec.Checkpoint.Context)
	}
	return n
}

func messageBytes(msgs []nanoagent.Message) (n int) {
	for _, m := range msgs {
		n += partBytes(m.Parts) + metaBytes(m.Meta)
	}
	return n
}

func partBytes(parts []nanoagent.Part) (n int) {
	for _, p := range parts {
		n += len(p.Text) + len(p.Data) + len(p.Signature)
		if p.Call != nil {
			n += len(p.Call.Args)
		}
	}
	return n
}

func metaBytes(meta map[string]string) (n int) {
	for name, value := range meta {
		n += len(name) + len(value)
	}
	return n
}

func decisionBytes(decisions []nanoagent.Decision) (n int) {
	for _, d := range decisions {
		n += len(d.Note) + len(d.Args) + len(d.Error)
		if d.Result != nil {
			n += partBytes(d.Result.Parts)
		}
	}
	return n
}
