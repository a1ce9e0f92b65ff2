package mcp_test

import (
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/tools/mcp"
)

func TestLongCallDoesNotHoldUpAReconnection(t *testing.T) {
	var calls atomic.Int32
	var hiccup atomic.Bool
	on := handlers{
		"tools/call": func(w http.ResponseWriter, r *http.Request) string {
			switch calls.Add(1) {
			case 1:
				return sleeping(9*time.Minute)(w, r)
			case 2:
				hiccup.Store(true)
				return status(http.StatusServiceUnavailable)(w, r)
			}
			return ""
		},
		"tools/list": func(w http.ResponseWriter, r *http.Request) string {
			if hiccup.Swap(false) {
				return status(http.StatusServiceUnavailable)(w, r)
			}
			return ""
		},
	}
	scripted(t, on, func(t *testing.T, _ *script, _ *mcp.Client, r *nanoagent.Registry) {
		long := make(chan string)
		go func() { long <- call(t, r, "echo", bigInt) }()
		time.Sleep(time.Second)
		has(t, call(t, r, "echo", bigInt), "error")
		time.Sleep(5 * time.Second)
		began := time.Now()
		equal(t, call(t, r, "echo", bigInt), bigInt)
		equal(t, time.Since(began), 0)
		equal(t, <-long, bigInt)
	})
}

// A child that does one thing at a time cannot list its tools during a call.
func TestBusyChildIsNotRestarted(t *testing.T) {
	t.Parallel()
	s := shell(t, `exec 3>&1; echo started >> log
		while read -r line; do
			case $line in *'"rich"'*)
				echo '{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}' >&3
				until [ -e go ]; do sleep 0.01; done
			esac
			printf '%s\n' "$line"
		done | "$0"`)
	c, r := connect(t, s, mcp.Options{ConnectTimeout: 3 * time.Second})
	equal(t, len(names(r)), 9)
	slow := make(chan string, 1)
	go func() { slow <- call(t, r, "rich", `{}`) }()
	eventually(t, func() bool { return c.Status()[0].Err != nil })
	equal(t, os.WriteFile(filepath.Join(s.Dir, "go"), nil, 0o600), nil)
	has(t, <-slow, "<file>")
	equal(t, call(t, r, "echo", bigInt), bigInt)
	log, _ := os.ReadFile(filepath.Join(s.Dir, "log"))
	equal(t, string(log), "started\n")
}
