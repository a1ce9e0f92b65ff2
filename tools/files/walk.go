package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/nanoagent/nanoagent/internal/text"
)

const (
	maxDepth      = 64
	maxDirEntries = 100_000
	maxResults    = 1000
	searchTime    = 30 * time.Second
)

// bulky folders are listed, but entered only where a walk starts in them.
var bulky = []string{".git", ".hg", ".svn", "node_modules", "__pycache__", ".venv"}

var errFull = errors.New("the page is full")

// A walk visits a tree in order of name, follows no link, and collects one page
// of results. Whatever it leaves out, it says.
type walk struct {
	*workspace
	depth int // levels to visit
	visit func(ctx context.Context, p place, rel string, e fs.DirEntry) error

	page    strings.Builder
	results int
	omitted []string
	unnamed int // omissions past those in omitted
}

// run walks from name, which may be a file.
func (w *walk) run(ctx context.Context, name string) (string, error) {
	p, err := w.locate(name, reading)
	if err != nil {
		return "", err
	}
	defer p.dir.Close()
	info, err := p.stat()
	if err != nil {
		return "", err
	}
	limited, cancel := context.WithTimeout(ctx, searchTime)
	defer cancel()
	if info.IsDir() {
		err = w.folder(limited, p, "", 1)
	} else {
		err = w.visit(limited, p, p.name, fs.FileInfoToDirEntry(info))
	}
	if w.results == 0 {
		w.page.WriteString("[nothing found]\n")
	}
	switch {
	case ctx.Err() != nil:
		return "", ctx.Err()
	case errors.Is(err, errFull):
		fmt.Fprintf(&w.page, "[There is more than these %d results. Narrow the path or the pattern.]\n", w.results)
	case errors.Is(err, context.DeadlineExceeded):
		fmt.Fprintf(&w.page, "[Stopped unfinished after %v. Narrow the path or the pattern.]\n", searchTime)
	case err != nil:
		return "", err
	}
	if w.unnamed > 0 {
		w.omitted = append(w.omitted, fmt.Sprint(w.unnamed, " more"))
	}
	if w.omitted != nil {
		fmt.Fprintf(&w.page, "[Left out: %s.]\n", strings.Join(w.omitted, "; "))
	}
	return w.page.String(), nil
}

func (w *walk) folder(ctx context.Context, p place, rel string, depth int) error {
	dir, err := p.enter()
	if err != nil {
		return err
	}
	defer dir.Close()
	entries, err := readDir(ctx, dir)
	if err != nil {
		return err
	}
	if len(entries) > maxDirEntries {
		w.omit(p, fmt.Sprint("entries past about ", maxDirEntries))
	}
	for _, e := range entries {
		child, rel := p.child(dir, e.Name()), path.Join(rel, e.Name())
		if isTemp(e.Name()) || w.Denied(p.path, child.path) {
			continue
		}
		err := w.visit(ctx, child, rel, e)
		switch {
		case err != nil || !e.IsDir() || depth == w.depth:
		case slices.Contains(bulky, e.Name()):
			w.omit(child, "give it as path to look inside")
		case depth == maxDepth:
			w.omit(child, "too deep")
		default:
			err = w.folder(ctx, child, rel, depth+1)
		}
		if errors.Is(err, errFull) || ctx.Err() != nil {
			return cmp.Or(ctx.Err(), err)
		} else if err != nil {
			w.omit(child, "unreadable")
		}
	}
	return nil
}

func readDir(ctx context.Context, dir *os.Root) ([]fs.DirEntry, error) {
	f, err := dir.Open(".")
	if err != nil {
		return nil, err
	}
	defer f.Close()
	var entries []fs.DirEntry
	for len(entries) <= maxDirEntries {
		batch, err := f.ReadDir(1024)
		if errors.Is(err, io.EOF) {
			break
		} else if err = cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		entries = append(entries, batch...)
	}
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return cmp.Compare(a.Name(), b.Name()) })
	return entries, nil
}

func (w *walk) add(result string) error {
	if w.results == maxResults || w.page.Len()+len(result) > pageBytes {
		return errFull
	}
	w.results++
	w.page.WriteString(result + "\n")
	return nil
}

func (w *walk) omit(p place, why string) {
	if len(w.omitted) == 8 {
		w.unnamed++
		return
	}
	w.omitted = append(w.omitted, fmt.Sprintf("%s (%s)", text.Short(w.show(p.path), 200), why))
}
