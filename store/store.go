// Package store has what the stores share, for those who write another. To use
// one, import a package below it. Each has a [nanoagent.SessionStore] and a
// [nanoagent.Memory]:
//
//   - memstore keeps them in the process, for tests;
//   - filestore keeps them in files, for the processes of one machine;
//   - pgstore keeps them in PostgreSQL, for any number of replicas.
//
// Package storetest checks a store of your own, and examples/ownstore shows one.
package store

import "github.com/nanoagent/nanoagent/internal/text"

// Matches reports whether [nanoagent.Memory.SearchHistory] finds an entry with this text.
func Matches(entry, query string) bool { return text.Matches(entry, query) }
