package git

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Whatever git reads from a file, ReadConfig reads too, and writes back so that git agrees.
func TestConfigAgreesWithGit(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("this needs git on PATH")
	}
	dir := t.TempDir()
	file := filepath.Join(dir, "config")
	askGit := func(content string) (string, error) {
		if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		cmd := exec.Command("git", "config", "--file", file, "--list", "-z")
		cmd.Dir, cmd.Env = dir, []string{"HOME=" + dir}
		out, err := cmd.Output()
		var settings string
		for entry := range strings.SplitSeq(strings.TrimSuffix(string(out), "\x00"), "\x00") {
			if entry != "" && !strings.Contains(entry, "\n") {
				entry += "\ntrue"
			}
			settings += fmt.Sprintf("%q", entry)
		}
		return settings, err
	}
	pieces := []string{"[Core]", `[a "B\"\\ ]"]`, "[a.B]", "\nkey = ", "\nK-2=", "\nflag", "\n", "\r\n", " ", "x", "é", `"y ;"`, `""`, `"`, "#", ";", "\\\n", `\n`, `\\`, "="}
	random := rand.New(rand.NewPCG(1, 2))
	accepted := 0
	for range 300 {
		content := "[s]k="
		for range random.IntN(10) {
			content += pieces[random.IntN(len(pieces))]
		}
		want, err := askGit(content)
		if err != nil {
			continue
		}
		accepted++
		settings, err := ReadConfig(file)
		var written string
		for _, s := range settings {
			written += s.String()
		}
		if got, _ := askGit(written); err != nil || got != want {
			t.Errorf("%q:\n got %s, %v\nwant %s", content, got, err, want)
		}
	}
	if accepted < 100 {
		t.Errorf("git accepted only %d files", accepted)
	}
}

func BenchmarkSnapshotOf10000Folders(b *testing.B) {
	dir := b.TempDir()
	for i := range 10_000 {
		if err := os.MkdirAll(filepath.Join(dir, fmt.Sprint(i/100), fmt.Sprint(i)), 0o700); err != nil {
			b.Fatal(err)
		}
	}
	for b.Loop() {
		TakeSnapshot(dir)
	}
}
