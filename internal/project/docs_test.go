package project

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var (
	goBlock   = regexp.MustCompile("(?ms)^ *```go\n(.*?)^ *```")
	localLink = regexp.MustCompile(`\]\(([\w./-]+)(#[^)]*)?\)`)
)

func filesWith(t *testing.T, ext string) map[string]string {
	files := map[string]string{}
	err := filepath.WalkDir(root, func(path string, d fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case d.IsDir() && (d.Name() == "testdata" || d.Name() == "node_modules" || d.Name() == ".git"):
			return filepath.SkipDir
		case filepath.Ext(path) != ext:
			return nil
		}
		data, err := os.ReadFile(path)
		files[path] = strings.ReplaceAll(string(data), "\r\n", "\n")
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func squeeze(code string) string { return strings.Join(strings.Fields(code), " ") }

// A block is a whole file, or an excerpt of one that the build compiles.
func TestCodeInDocsCompiles(t *testing.T) {
	var sources strings.Builder
	for _, code := range filesWith(t, ".go") {
		sources.WriteString(squeeze(code) + "\n")
	}
	for page, markdown := range filesWith(t, ".md") {
		for _, block := range goBlock.FindAllStringSubmatch(markdown, -1) {
			switch code := block[1]; {
			case strings.Contains(sources.String(), squeeze(code)):
			case strings.HasPrefix(code, "package "):
				file := filepath.Join(t.TempDir(), "doc.go")
				if err := os.WriteFile(file, []byte(code), 0o600); err != nil {
					t.Fatal(err)
				}
				goCommand(t, "vet", file)
			default:
				t.Errorf("%s: no compiled file holds this block:\n%s", page, code)
			}
		}
	}
}

func TestLinksInDocsLeadSomewhere(t *testing.T) {
	for page, markdown := range filesWith(t, ".md") {
		for _, link := range localLink.FindAllStringSubmatch(goBlock.ReplaceAllString(markdown, ""), -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(page), link[1])); err != nil {
				t.Errorf("%s: %v", page, err)
			}
		}
	}
}
