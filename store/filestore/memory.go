package filestore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nanoagent/nanoagent/internal/fsutil"
	"github.com/nanoagent/nanoagent/internal/text"
)

const (
	factsFile   = "MEMORY.md"
	historyFile = "HISTORY.md"
	ownerFile   = "OWNER" // spells an owner too long for their folder's name
	ownersDir   = "owners"

	maxEditTries = 100
)

// Memory is a [nanoagent.Memory] in Markdown files that a person may edit at any
// time. Owner "" has MEMORY.md and HISTORY.md in the folder itself, and others
// have theirs under owners/.
//
// The folder may lie where a model can write: a link out of it, a link in place
// of the folder itself, and a pipe in place of a file are all errors.
type Memory struct {
	folder folder
}

// OpenMemory returns the memory in dir, which it makes if need be.
func OpenMemory(dir string) (*Memory, error) {
	m := &Memory{folder{noLink: true}}
	if err := m.folder.create(dir); err != nil {
		return nil, err
	}
	root, err := m.folder.open()
	if err != nil {
		return nil, err
	}
	return m, root.Close()
}

func memoryName(owner, file string) string {
	if owner == "" {
		return filepath.Join(".", file)
	}
	return filepath.Join(ownersDir, fsutil.Name(owner), file)
}

func (m *Memory) change(ctx context.Context, owner string, fn func(*hold) error) error {
	return m.folder.change(ctx, "."+hash(owner), fn)
}

// makeRoom makes the owner's folder.
func (h *hold) makeRoom(owner string) error {
	if err := fsutil.MkdirAll(h.root, memoryName(owner, "")); err != nil {
		return err
	}
	if fsutil.Hashed(fsutil.Name(owner)) {
		return h.write(memoryName(owner, ownerFile), []byte(owner))
	}
	return nil
}

// Facts implements [nanoagent.Memory]. A file that is neither UTF-8 nor marked
// as UTF-16 is an error, since an edit would garble it.
func (m *Memory) Facts(ctx context.Context, owner string) (page string, err error) {
	err = m.folder.read(ctx, func(root *os.Root) error {
		p, err := openPage(root, memoryName(owner, factsFile))
		page = p.text
		p.close()
		return err
	})
	return text.Valid(page), err
}

// EditFacts implements [nanoagent.Memory]. If a person changes the file
// meanwhile, it calls edit again on what they saved.
func (m *Memory) EditFacts(ctx context.Context, owner string, edit func(page string) string) error {
	return m.change(ctx, owner, func(h *hold) error {
		for range maxEditTries {
			if done, err := h.editFacts(owner, edit); done || err != nil {
				return err
			}
			if err := ctx.Err(); err != nil {
				return err
			}
		}
		return fmt.Errorf("%s keeps changing", filepath.Join(m.folder.dir, memoryName(owner, factsFile)))
	})
}

func (h *hold) editFacts(owner string, edit func(string) string) (done bool, err error) {
	name := memoryName(owner, factsFile)
	old, err := openPage(h.root, name)
	if err != nil {
		return false, err
	}
	defer old.close()
	edited := edit(old.text)
	if edited == old.text {
		return true, nil
	}
	if old.file == nil {
		if err := h.makeRoom(owner); err != nil {
			return false, err
		}
	}
	data, err := encode(old.file, text.Valid(edited), true)
	if err == nil {
		err = fsutil.Stage(h.root, h.temp, data)
	}
	if err != nil {
		return false, err
	}
	now, err := openPage(h.root, name)
	defer now.close()
	if err != nil || now.text != old.text {
		return false, errors.Join(err, h.root.Remove(h.temp))
	}
	if err := fsutil.Commit(h.root, h.temp, name); err != nil {
		return false, err
	}
	return true, now.rescue(h.root, name)
}

// A page is a text file, kept open, and what it held.
type page struct {
	file *os.File // nil if there is none
	text string
}

func openPage(root *os.Root, name string) (p page, err error) {
	if p.file, err = fsutil.Open(root, name, os.O_RDONLY); errors.Is(err, fs.ErrNotExist) {
		return page{}, nil
	} else if err != nil {
		return page{}, err
	}
	if p.text, err = pageText(p.file); err != nil {
		p.close()
		return page{}, fmt.Errorf("reading %s: %w", filepath.Join(root.Name(), name), err)
	}
	return p, nil
}

// pageText mends lines that end in a bare CR, which would all count as one fact.
func pageText(r io.Reader) (string, error) {
	s, err := fsutil.Text(r)
	if !strings.Contains(s, "\n") {
		s = strings.ReplaceAll(s, "\r", "\n")
	}
	return s, err
}

func (p page) close() {
	if p.file != nil {
		p.file.Close()
	}
}

// rescue carries over the lines that somebody wrote to the page in the instant
// before it was replaced.
func (p page) rescue(root *os.Root, name string) error {
	if p.file == nil {
		return nil
	}
	final, err := pageText(io.NewSectionReader(p.file, 0, 1<<62))
	if err != nil || final == p.text {
		return err
	}
	had := map[string]bool{}
	for line := range strings.Lines(p.text) {
		had[strings.TrimSpace(line)] = true
	}
	late := slices.DeleteFunc(slices.Collect(strings.Lines(final)), func(line string) bool { return had[strings.TrimSpace(line)] })
	return appendText(root, name, strings.Join(late, ""), 1)
}

// Erase implements [nanoagent.Memory].
func (m *Memory) Erase(ctx context.Context, owner string) error {
	return m.change(ctx, owner, func(h *hold) error {
		err := h.remove(memoryName(owner, factsFile), memoryName(owner, historyFile))
		if err != nil || owner == "" {
			return err
		}
		// The folder is theirs, with any backups that an editor has left in it.
		if err := h.root.RemoveAll(memoryName(owner, "")); err != nil {
			return err
		}
		if err := fsutil.SyncDir(h.root, ownersDir); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	})
}

// Owners returns, sorted, the owners that have a file of facts or history.
func (m *Memory) Owners(ctx context.Context) (owners []string, err error) {
	err = m.folder.read(ctx, func(root *os.Root) error {
		dirs, err := entries(root, ownersDir)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if hasMemory(root, ".") {
			owners = append(owners, "")
		}
		for _, name := range slices.DeleteFunc(dirs, foreign) {
			dir := filepath.Join(ownersDir, name)
			if !hasMemory(root, dir) {
				continue
			}
			owner, ok := fsutil.Key(name)
			if !ok {
				if owner = readOwner(root, dir); fsutil.Name(owner) != name {
					return fmt.Errorf("%s does not tell whose folder it is in", filepath.Join(root.Name(), dir, ownerFile))
				}
			}
			owners = append(owners, owner)
		}
		return nil
	})
	slices.Sort(owners)
	return slices.Compact(owners), err
}

func hasMemory(root *os.Root, dir string) bool {
	return slices.ContainsFunc([]string{factsFile, historyFile}, func(file string) bool {
		_, err := root.Lstat(filepath.Join(dir, file))
		return err == nil
	})
}

func readOwner(root *os.Root, dir string) string {
	f, err := fsutil.Open(root, filepath.Join(dir, ownerFile), os.O_RDONLY)
	if err != nil {
		return ""
	}
	defer f.Close()
	owner, _ := io.ReadAll(f) // the caller checks it against the hash
	return string(owner)
}
