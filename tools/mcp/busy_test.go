package mcp_test

import (
	"net/http"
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
