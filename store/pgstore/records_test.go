package pgstore

import (
	"fmt"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/pgtest"
)

func TestReadCutShortByADeleteSaysSo(t *testing.T) {
	t.Parallel()
	store := open(t, pgtest.Pool(t))
	var records []nanoagent.Record
	for seq := range int64(2 * pageRecords) { // so that the last page is empty either way
		records = append(records, note(seq+1, "text"))
	}
	check(add(t, store, key, records...))
	count := func(meanwhile func()) (n int, err error) {
		for _, err := range store.Records(t.Context(), key, 0) {
			if err != nil {
				return n, err
			}
			if n++; n == 1 {
				meanwhile()
			}
		}
		return n, nil
	}
	n, err := count(func() {})
	check(err)
	equal(t, len(records), n)
	_, err = count(func() { check(store.Delete(t.Context(), key)) })
	equal(t, "the session was deleted while it was being read", fmt.Sprint(err))
}
