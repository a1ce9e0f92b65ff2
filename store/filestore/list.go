package filestore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/fsutil"
)

// List implements [nanoagent.SessionStore]. A damaged session is listed like any
// other. Only an id too long for its file's name has to be read from the first
// line: if that is damaged, List returns the other sessions and an error.
func (s *Sessions) List(ctx context.Context, owner string) (list []nanoagent.SessionInfo, err error) {
	err = s.folder.read(ctx, func(root *os.Root) error {
		ids, idsErr := sessionIDs(ctx, root, owner)
		list, err = s.describe(ctx, root, owner, ids, math.MaxInt)
		return errors.Join(idsErr, err)
	})
	return list, err
}

// ListPage implements [github.com/nanoagent/nanoagent/store.Pager], and treats damage as [Sessions.List]
// does. It opens only the page's files, and reads the owner's folder again only if that has changed.
func (s *Sessions) ListPage(ctx context.Context, owner, after string, limit int) (list []nanoagent.SessionInfo, err error) {
	err = s.folder.read(ctx, func(root *os.Root) error {
		ids, idsErr := s.listings.idsAfter(ctx, root, owner, after)
		if list, err = s.describe(ctx, root, owner, ids, limit); len(list) < limit {
			s.listings.forget(owner) // this was the last page
		}
		return errors.Join(idsErr, err)
	})
	return list, err
}

// sessionIDs returns, sorted, the ids of the owner's logs, some of which may have no records. It goes on past an error.
func sessionIDs(ctx context.Context, root *os.Root, owner string) (ids []string, errs error) {
	dir := fsutil.Name(owner)
	stems, errs := logStems(root, dir)
	for _, stem := range stems {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		id, ok := fsutil.Key(stem)
		if !ok {
			f, err := inspect(root, filepath.Join(dir, stem+logExt))
			if f != nil {
				id, err = f.spell(stem, f.key.ID)
			}
			if errs = errors.Join(errs, err); f == nil || err != nil {
				continue
			}
		}
		ids = append(ids, id)
	}
	slices.Sort(ids)
	return ids, errs
}

// describe returns the first limit sessions among ids that have records or are damaged. It goes on past an error.
func (s *Sessions) describe(ctx context.Context, root *os.Root, owner string, ids []string, limit int) (list []nanoagent.SessionInfo, errs error) {
	dir, dirErr := root.OpenRoot(fsutil.Name(owner)) // inspect reports the error, if it matters
	if dirErr == nil {
		defer dir.Close()
	}
	for _, id := range ids {
		if len(list) == limit || ctx.Err() != nil {
			break
		}
		key := nanoagent.Key{Owner: owner, ID: id}
		var before fs.FileInfo
		if dirErr == nil {
			before, _ = dir.Lstat(fsutil.Name(id) + logExt)
		}
		if before != nil && s.listed.has(key, before) {
			list = append(list, nanoagent.SessionInfo{Key: key, Updated: before.ModTime()})
			continue
		}
		f, err := inspect(root, logName(key))
		if errs = errors.Join(errs, err); f != nil {
			if before != nil && stampOf(key, before) == stampOf(key, f.info) {
				s.listed.add(key, before)
			}
			list = append(list, nanoagent.SessionInfo{Key: key, Updated: f.info.ModTime()})
		}
	}
	return list, cmp.Or(ctx.Err(), errs)
}

// Owners implements [nanoagent.SessionStore], and treats damage as [Sessions.List] does.
func (s *Sessions) Owners(ctx context.Context) (owners []string, err error) {
	err = s.folder.read(ctx, func(root *os.Root) error {
		dirs, err := entries(root, ".")
		for _, dir := range slices.DeleteFunc(dirs, foreign) {
			owner, found, dirErr := ownerOf(ctx, root, dir)
			if ctx.Err() != nil {
				return ctx.Err()
			}
			if err = errors.Join(err, dirErr); found {
				owners = append(owners, owner)
			}
		}
		return err
	})
	slices.Sort(owners)
	return owners, err
}

// ownerOf returns the owner of a folder, if it holds a session. Errors count only if no session tells the owner.
func ownerOf(ctx context.Context, root *os.Root, dir string) (owner string, found bool, errs error) {
	stems, errs := logStems(root, dir)
	for _, stem := range stems {
		if err := ctx.Err(); err != nil {
			return "", false, err
		}
		f, err := inspect(root, filepath.Join(dir, stem+logExt))
		if f != nil {
			if owner, err = f.spell(dir, f.key.Owner); err == nil {
				return owner, true, nil
			}
		}
		errs = errors.Join(errs, err)
	}
	return "", false, errs
}

// logStems returns the names of the logs in dir without their extension, in no order.
func logStems(root *os.Root, dir string) (stems []string, err error) {
	names, err := entries(root, dir)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil, nil
	}
	for _, name := range names {
		if stem, ok := strings.CutSuffix(name, logExt); ok && !foreign(stem) {
			stems = append(stems, stem)
		}
	}
	return stems, err
}

// foreign reports whether the store cannot have made name.
func foreign(name string) bool {
	_, ok := fsutil.Key(name)
	return !ok && !fsutil.Hashed(name)
}

type sessionFile struct {
	path string
	info fs.FileInfo
	key  nanoagent.Key // as its first line has it
}

// spell returns the string that a file or folder is named after.
func (f sessionFile) spell(name, written string) (string, error) {
	if key, ok := fsutil.Key(name); ok {
		return key, nil
	}
	if fsutil.Name(written) != name {
		return "", fmt.Errorf("%s:1: the line does not tell whose session this is", f.path)
	}
	return written, nil
}

// inspect returns a log that has records or is damaged, and nil for one that is empty or gone.
func inspect(root *os.Root, name string) (*sessionFile, error) {
	f, empty := &sessionFile{path: filepath.Join(root.Name(), name)}, false
	readErr := readLog(root, name, func(l *log) error { // reading the session will report the damage
		f.key, empty = l.header.key(), l.start == l.end
		return nil
	})
	var err error
	switch f.info, err = root.Lstat(name); {
	case empty || errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, err
	case f.info.Mode().IsRegular() && errors.Is(readErr, fs.ErrNotExist): // deleted, and just begun anew
		return nil, nil
	}
	return f, nil
}
