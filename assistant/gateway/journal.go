package gateway

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

const (
	formatVersion = 1
	maxConsoles   = 64
	noWait        = time.Nanosecond    // to bolt, 0 is for ever
	remember      = 7 * 24 * time.Hour // far longer than platforms redeliver
)

// The buckets.
const (
	inbox    = "inbox"    // sequence number: entry
	outbox   = "outbox"   // sequence number: parcel
	files    = "files"    // a parcel's sequence number: its file's content
	seen     = "seen"     // the digest of an id: when it was first seen
	asked    = "asked"    // address: the question that the chat was last shown
	channels = "channels" // channel/key: a channel's own state
	meta     = "meta"     // the version, the last heartbeat, and each chat's draft and alarm
)

// A journal is the queues on disk. One process holds it at a time.
type journal struct {
	db *bolt.DB

	mu      sync.Mutex
	waiting []*change
	writer  sync.Mutex
}

type change struct {
	apply func(*txn)
	done  bool
	err   error
}

// A txn keeps its first error, so that a change reads as a list of steps.
type txn struct {
	tx  *bolt.Tx
	err error
}

// openJournal takes the one journal for platforms, or the first free one for consoles.
func openJournal(dir string, console bool) (*journal, error) {
	if !console {
		return openFile(filepath.Join(dir, "gateway.db"))
	}
	for n := 1; ; n++ {
		j, err := openFile(filepath.Join(dir, "console-"+strconv.Itoa(n)+".db"))
		if !errors.Is(err, ErrRunning) || n == maxConsoles {
			return j, err
		}
	}
}

func openFile(path string) (*journal, error) {
	var db *bolt.DB
	err := checkLength(path)
	if err == nil {
		db, err = bolt.Open(path, 0o600, &bolt.Options{Timeout: noWait, FreelistType: bolt.FreelistMapType})
	}
	if errors.Is(err, bolterrors.ErrTimeout) {
		err = ErrRunning
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	j := &journal{db: db}
	var version []byte
	err = j.read(func(t *txn) {
		if t.tx.Bucket([]byte(meta)) != nil {
			version = t.get(meta, "version")
		}
	})
	if err == nil && version == nil {
		err = j.write(create)
	} else if err == nil {
		n, _ := strconv.Atoi(string(version))
		err = checkVersion(n)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", path, err), db.Close())
	}
	return j, nil
}

// checkLength finds a file that a bad copy has cut, on which bolt would crash the process.
func checkLength(path string) error {
	if info, err := os.Stat(path); err != nil || info.Size() == 0 {
		return nil // it is for Open to make, or to refuse
	}
	db, err := bolt.Open(path, 0o600, &bolt.Options{Timeout: noWait, ReadOnly: true})
	if err != nil {
		return err
	}
	defer db.Close()
	return db.View(func(tx *bolt.Tx) error {
		info, err := os.Stat(path)
		if err == nil && info.Size() < tx.Size() {
			err = errors.New("the file is cut short: restore it, or move it away to start with empty queues")
		}
		return err
	})
}

func create(t *txn) {
	for _, name := range []string{inbox, outbox, files, seen, asked, channels, meta} {
		_, err := t.tx.CreateBucket([]byte(name))
		t.note(err)
	}
	if t.err == nil {
		t.put(meta, "version", []byte(strconv.Itoa(formatVersion)))
	}
}

func checkVersion(v int) error {
	if v != formatVersion {
		return fmt.Errorf("it has format version %d, and this release reads %d", v, formatVersion)
	}
	return nil
}

// write applies a change, all or nothing, and returns once it is durable. Changes
// that arrive during one commit share the next; bolt's Batch would make each wait.
func (j *journal) write(apply func(*txn)) error {
	c := &change{apply: apply}
	j.mu.Lock()
	j.waiting = append(j.waiting, c)
	j.mu.Unlock()

	j.writer.Lock()
	defer j.writer.Unlock()
	if c.done {
		return c.err
	}
	j.mu.Lock()
	batch := j.waiting
	j.waiting = nil
	j.mu.Unlock()
	err := j.db.Update(func(tx *bolt.Tx) error {
		t := txn{tx: tx}
		for _, c := range batch {
			c.apply(&t)
		}
		return t.err
	})
	for _, c := range batch {
		c.done, c.err = true, err
	}
	return err
}

func (j *journal) read(look func(*txn)) error {
	return j.db.View(func(tx *bolt.Tx) error {
		t := txn{tx: tx}
		look(&t)
		return t.err
	})
}

func (j *journal) get(bucket, key string) (value []byte, err error) {
	err = j.read(func(t *txn) { value = t.get(bucket, key) })
	return value, err
}

func (t *txn) note(err error) {
	if t.err == nil {
		t.err = err
	}
}

func (t *txn) get(bucket, key string) []byte {
	return slices.Clone(t.tx.Bucket([]byte(bucket)).Get([]byte(key)))
}

// put sets a key, or removes it if value is empty.
func (t *txn) put(bucket, key string, value []byte) {
	if b := t.tx.Bucket([]byte(bucket)); len(value) == 0 {
		t.note(b.Delete([]byte(key)))
	} else {
		t.note(b.Put([]byte(key), value))
	}
}

func putJSON[T any](t *txn, bucket, key string, v *T) {
	data, err := json.Marshal(v)
	t.note(err)
	t.put(bucket, key, data)
}

// nextKey returns a key that sorts after all that the bucket has had.
func (t *txn) nextKey(bucket string) string {
	n, err := t.tx.Bucket([]byte(bucket)).NextSequence()
	t.note(err)
	return string(binary.BigEndian.AppendUint64(nil, n))
}

// each visits the JSON values whose keys have a prefix.
func each[T any](t *txn, bucket, prefix string, visit func(key string, v *T)) {
	t.note(t.tx.Bucket([]byte(bucket)).ForEach(func(key, data []byte) error {
		if !bytes.HasPrefix(key, []byte(prefix)) {
			return nil
		}
		v := new(T)
		if err := json.Unmarshal(data, v); err != nil {
			return fmt.Errorf("the %s is damaged: %w", bucket, err)
		}
		visit(string(key), v)
		return nil
	}))
}

// first reports whether id is new, and remembers it. An empty id is always new.
func (t *txn) first(id string) bool {
	if id == "" {
		return true
	}
	key := digest(id)
	if t.get(seen, key) != nil {
		return false
	}
	t.put(seen, key, strconv.AppendInt(nil, time.Now().Unix(), 10))
	return true
}

func forgetOld(t *txn) {
	var old []string
	cutoff := time.Now().Add(-remember).Unix()
	each(t, seen, "", func(key string, when *int64) {
		if *when < cutoff {
			old = append(old, key)
		}
	})
	for _, key := range old {
		t.put(seen, key, nil)
	}
}

// digest returns 24 hex digits that stand for id.
func digest(id string) string {
	sum := sha256.Sum256([]byte(id))
	return hex.EncodeToString(sum[:12])
}
