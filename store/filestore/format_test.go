package filestore_test

import (
	"strings"
	"testing"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/store/filestore"
)

func TestVersion1Sample(t *testing.T) {
	ctx, store := t.Context(), must(filestore.OpenSessions("testdata/v1/sessions"))
	odd := strings.Repeat("Long", 40) + "\xff" // too long for a file's name, and not UTF-8
	equal(t, []string{"Ada", odd}, must(store.Owners(ctx)))
	equal(t, "Hi", must(store.Tail(ctx, nanoagent.Key{Owner: odd}))[0].Messages[0].Text())
	key := must(store.List(ctx, "Ada"))[0].Key
	equal(t, "order:7", key.ID)
	session := (&nanoagent.Agent{Store: store}).Session(key)
	equal(t, []string{"user: 你好", "assistant: Hello.", "user: Refund order 7.", `assistant: refund({"order":7})`},
		providertest.Transcript(must(session.Messages(ctx))))
	equal(t, "P1", must(session.Status(ctx)).Pending[0].ID)

	memory := must(filestore.OpenMemory("testdata/v1/memory"))
	equal(t, []string{"", "Ada", odd}, must(memory.Owners(ctx)))
	equal(t, "- Has a long name\n", must(memory.Facts(ctx, odd)))
	equal(t, "- Grows lemons\n", must(memory.Facts(ctx, "")))
	equal(t, "- Lives in Oslo\n", must(memory.Facts(ctx, "Ada")))
	equal(t, []nanoagent.HistoryEntry{
		{Time: time.Date(2026, 3, 2, 8, 15, 0, 0, time.UTC), Text: "Asked for a refund."},
		entry(1, "Said hello to 柠檬树.\n[2026-03-01 08:00] is only quoted."),
	}, must(memory.SearchHistory(ctx, "Ada", "", 10)))
}
