package store_test

import (
	"errors"
	"fmt"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/store"
)

func ExampleEncode() {
	records := []nanoagent.Record{{V: 1, Seq: 8, End: "answer"}}
	lines, err := store.Encode(7, records)
	fmt.Println(string(lines[0]), err)

	_, err = store.Encode(9, records) // the log has moved on
	fmt.Println(errors.Is(err, nanoagent.ErrConflict))
	// Output:
	// {"v":1,"seq":8,"end":"answer"} <nil>
	// true
}
