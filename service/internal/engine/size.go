package engine

import "github.com/nanoagent/nanoagent"

// recordBytes is about how much memory the contents of rec take.
func recordBytes(rec *nanoagent.Record) int {
	n := messageBytes(rec.Messages) + decisionBytes(rec.Decisions)
	for _, p := range rec.Pending {
		n += len(p.Call.Args)
	}
	if rec.Checkpoint != nil {
		n += messageBytes(rec.Checkpoint.Context)
	}
	return n
}

func messageBytes(msgs []nanoagent.Message) (n int) {
	for _, m := range msgs {
		for _, p := range m.Parts {
			n += len(p.Text) + len(p.Data) + len(p.Signature)
			if p.Call != nil {
				n += len(p.Call.Args)
			}
		}
	}
	return n
}

func decisionBytes(decisions []nanoagent.Decision) (n int) {
	for _, d := range decisions {
		n += len(d.Note)
	}
	return n
}
