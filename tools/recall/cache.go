package recall

import (
	"container/list"
	"context"
	"sync"

	"github.com/nanoagent/nanoagent/internal/keylock"
)

// An ownerIndex holds the hashes of an owner's words and where they stand, and no text.
type ownerIndex struct {
	owner        string
	facts, notes entryIndex
	messages     messageIndex
	countedBytes int // its share of the cache's bytes
}

func (x *ownerIndex) bytes() int {
	const fixed = 1 << 10
	return fixed + len(x.owner) + x.facts.bytes() + x.notes.bytes() + x.messages.bytes()
}

// An indexCache keeps the indexes of the owners who searched last.
type indexCache struct {
	maxBytes int
	users    keylock.Locks[string] // by owner, so that nobody waits for another's index to be built

	mu      sync.Mutex
	byOwner map[string]*list.Element
	recent  list.List // of *ownerIndex, the latest first
	bytes   int
}

// use gives fn the owner's index, which nobody else uses meanwhile. If fn panics, the index is dropped.
func (c *indexCache) use(ctx context.Context, owner string, fn func(*ownerIndex) error) error {
	unlock, err := c.users.Lock(ctx, owner)
	if err != nil {
		return err
	}
	defer unlock()
	x := c.take(owner)
	err = fn(x)
	c.put(x)
	return err
}

func (c *indexCache) take(owner string) *ownerIndex {
	c.mu.Lock()
	defer c.mu.Unlock()
	if element := c.byOwner[owner]; element != nil {
		return c.remove(element)
	}
	return &ownerIndex{owner: owner}
}

func (c *indexCache) put(x *ownerIndex) {
	x.countedBytes = x.bytes()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byOwner == nil {
		c.byOwner = map[string]*list.Element{}
	}
	c.byOwner[x.owner] = c.recent.PushFront(x)
	for c.bytes += x.countedBytes; c.bytes > c.maxBytes && c.recent.Len() > 1; {
		c.remove(c.recent.Back())
	}
}

func (c *indexCache) remove(element *list.Element) *ownerIndex {
	x := c.recent.Remove(element).(*ownerIndex)
	delete(c.byOwner, x.owner)
	c.bytes -= x.countedBytes
	return x
}
