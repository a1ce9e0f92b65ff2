package filestore

import (
	"context"
	"io/fs"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/nanoagent/nanoagent/internal/fsutil"
)

const (
	maxListings = 64

	// A folder's time moves in ticks, so it may not show a change that comes this soon after another.
	folderTick = 20 * time.Millisecond
)

// listings keeps the sorted ids of the owners whose sessions are being paged through.
// A folder can only be read whole and in no order, and to do so for each page would be quadratic.
type listings struct {
	mu      sync.Mutex
	byOwner map[string]listing
}

type listing struct {
	ids    []string
	folder fs.FileInfo // as it was before ids was read
	began  time.Time
}

// idsAfter returns the ids of [sessionIDs] that sort after the given one. The caller must not change them.
//
// A first page always reads the folder. So where a file system's tick is longer than
// folderTick, what later pages can miss is only a session begun since that first page.
func (c *listings) idsAfter(ctx context.Context, root *os.Root, owner, after string) (ids []string, err error) {
	began := time.Now()
	folder, statErr := root.Stat(fsutil.Name(owner)) // sessionIDs reports the error, if it matters
	if l, ok := c.get(owner); ok && after != "" && statErr == nil && l.isCurrent(folder) {
		ids = l.ids
	} else if ids, err = sessionIDs(ctx, root, owner); err == nil && statErr == nil {
		c.put(owner, listing{ids, folder, began})
	}
	start, found := slices.BinarySearch(ids, after)
	if found {
		start++
	}
	return ids[start:], err
}

func (l listing) isCurrent(folder fs.FileInfo) bool {
	changed := l.folder.ModTime()
	return os.SameFile(l.folder, folder) && folder.ModTime().Equal(changed) && l.began.Sub(changed).Abs() > folderTick
}

func (c *listings) get(owner string) (listing, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	l, ok := c.byOwner[owner]
	return l, ok
}

// put keeps l unless there is a newer one, and drops the oldest listing if there are too many.
func (c *listings) put(owner string, l listing) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byOwner == nil {
		c.byOwner = map[string]listing{}
	}
	if l.began.After(c.byOwner[owner].began) {
		c.byOwner[owner] = l
	}
	if len(c.byOwner) > maxListings {
		oldest := owner
		for name, other := range c.byOwner {
			if other.began.Before(c.byOwner[oldest].began) {
				oldest = name
			}
		}
		delete(c.byOwner, oldest)
	}
}

func (c *listings) forget(owner string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.byOwner, owner)
}
