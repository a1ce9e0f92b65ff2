package filestore_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"testing"
)

const childVariable = "NANOAGENT_TEST_CHILD"

// children are the programs that tests run as processes of their own.
var children = map[string]func(ctx context.Context, dir string, args []string){
	"crash":     crashChild,
	"erase":     eraseChild,
	"queue":     queueChild,
	"turn":      turnChild,
	"full disk": fullDiskChild,
}

func TestMain(m *testing.M) {
	if role := os.Getenv(childVariable); role != "" {
		children[role](context.Background(), os.Args[1], os.Args[2:])
		return
	}
	m.Run()
}

func child(t testing.TB, role, dir string, numbers ...int) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), must(os.Executable()), dir)
	for _, n := range numbers {
		cmd.Args = append(cmd.Args, fmt.Sprint(n))
	}
	cmd.Env = append(os.Environ(), childVariable+"="+role, "GORACE=atexit_sleep_ms=0")
	return cmd
}
