package assistant

import (
	"os"
	"testing"

	"github.com/jackc/pgx/v5"
)

func TestCopyMarkVersion1HoldsNoPassword(t *testing.T) {
	sample, err := os.ReadFile("testdata/v1/copied-to-database")
	if err != nil {
		t.Fatal(err)
	}
	for url, want := range map[string]bool{
		"postgres://ann:old@db.example:5432/notes": true,
		"postgres://ann:new@db.example:5432/notes": true,
		"postgres://ann:old@db.example:5432/other": false,
	} {
		db, err := pgx.ParseConfig(url)
		if err != nil || (copyMark(db, "/home/ann/.nanoagent/workspace") == string(sample)) != want {
			t.Errorf("%s: want a match to be %v; %v", url, want, err)
		}
	}
}
