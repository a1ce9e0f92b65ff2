package filestore

import (
	"hash/maphash"
	"io/fs"
	"sync"

	"github.com/nanoagent/nanoagent"
)

const maxListedLogs = 100_000

var stampSeed = maphash.MakeSeed()

// listedLogs remembers the logs that were found to have records, so that a listing opens only those that have changed.
type listedLogs struct {
	mu     sync.Mutex
	stamps map[stamp]bool
}

// A stamp stands for one state of a log's file.
type stamp struct {
	key           uint64 // a hash, so that a deleted session's name is not kept
	size, changed int64
}

func stampOf(key nanoagent.Key, info fs.FileInfo) stamp {
	return stamp{maphash.Comparable(stampSeed, key), info.Size(), info.ModTime().UnixNano()}
}

func (l *listedLogs) has(key nanoagent.Key, info fs.FileInfo) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.stamps[stampOf(key, info)]
}

func (l *listedLogs) add(key nanoagent.Key, info fs.FileInfo) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.stamps == nil || len(l.stamps) == maxListedLogs {
		l.stamps = map[stamp]bool{}
	}
	l.stamps[stampOf(key, info)] = true
}
