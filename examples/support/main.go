// Support is a shop's customer-support service: typed tools over orders, a
// refund that needs approval, memory for each customer, and a chat page.
//
//	go run ./examples/support
//
// It needs no key: without one a scripted model plays the part. With a vendor's
// key in the environment it uses that vendor. It keeps its data in files, or,
// if DATABASE_URL is set, is one of any number of replicas on PostgreSQL.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider"
)

func main() {
	addr := flag.String("addr", "127.0.0.1:8080", "address to listen on")
	dir := flag.String("data", "support-data", "folder for the data, without DATABASE_URL")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second Ctrl-C does not wait
	if err := run(ctx, *addr, *dir); err != nil {
		fmt.Fprintln(os.Stderr, "support:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, addr, dir string) error {
	model, err := provider.FromEnv()
	if errors.Is(err, provider.ErrNoProvider) {
		slog.Info("no vendor's key is set, so a scripted model answers")
		model, err = demoModel(30*time.Millisecond), nil
	}
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	defer listener.Close()
	return serve(ctx, listener, model, dir, os.Getenv("DATABASE_URL"))
}

// serve runs until ctx ends, then gives running turns ten seconds to finish.
func serve(ctx context.Context, listener net.Listener, model nanoagent.LLMProvider, dir, databaseURL string) error {
	b, err := openBackend(ctx, model, dir, databaseURL)
	if err != nil {
		return err
	}
	server := newServer(site(b.api))
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	slog.Info("open http://" + listener.Addr().String())
	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	return errors.Join(err, b.api.Shutdown(ctx), server.Shutdown(ctx), b.close(ctx))
}

// newServer drops clients that stall, on the page's routes as on the API's.
// ReadTimeout covers only the request, so it does not cut an event stream.
func newServer(handler http.Handler) *http.Server {
	return &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       30 * time.Second,
		IdleTimeout:       2 * time.Minute,
	}
}
