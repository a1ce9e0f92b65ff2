package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/nanoagent/nanoagent/providertest"
)

// BenchmarkAnswer times the whole process of "nanoagent -m", against a vendor
// that answers at once. The session grows, and is consolidated, as it goes.
func BenchmarkAnswer(b *testing.B) {
	dir := b.TempDir()
	program := filepath.Join(dir, "nanoagent.exe")
	if out, err := exec.Command("go", "build", "-o", program, ".").CombinedOutput(); err != nil {
		b.Fatalf("%v\n%s", err, out)
	}
	const reply = `{"summary": "Greetings.", "history": "Greetings.", "remember": []}` // fit for a consolidation too
	vendor := providertest.NewServerFunc(b, providertest.Reply(reply))
	var cpu float64
	for b.Loop() {
		cmd := exec.Command(program, "-m", "hello")
		cmd.Dir, cmd.Stderr = dir, os.Stderr
		cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "NANOAGENT_HOME=" + filepath.Join(dir, "home"), "CUSTOM_BASE_URL=" + vendor.URL, "MODEL=m"}
		if out, err := cmd.Output(); err != nil || string(out) != reply+"\n" {
			b.Fatalf("got %q, %v", out, err)
		}
		cpu += (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()
	}
	b.ReportMetric(cpu*1000/float64(b.N), "cpu-ms/op")
}
