package cluster_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/pgtest"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/service"
	"github.com/nanoagent/nanoagent/service/cluster"
	rt "github.com/nanoagent/nanoagent/service/internal/runnertest"
	"github.com/nanoagent/nanoagent/store/pgstore"
)

// workerVariable makes the test binary a worker, on the database that it names.
const workerVariable = "NANOAGENT_TEST_WORKER"

// spawn starts a worker process, which notes its tools' effects in a file.
func spawn(t *testing.T, url, effects string, attempts int, log io.Writer) *exec.Cmd {
	cmd := exec.Command(os.Args[0], effects, strconv.Itoa(attempts))
	cmd.Env, cmd.Stderr = append(os.Environ(), workerVariable+"="+url), log
	_, err := cmd.StdinPipe()
	rt.Must(t, err)
	rt.Must(t, cmd.Start())
	t.Cleanup(func() { kill(cmd) })
	return cmd
}

func kill(cmd *exec.Cmd) {
	_ = cmd.Process.Kill() // it may be dead already
	_ = cmd.Wait()
}

func workerMain(url string) error {
	go func() { // so that no worker outlives a test that crashed
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	effects, err := os.OpenFile(os.Args[1], os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	for { // as a supervisor would, while the database is down
		if err = startWorker(url, effects); err == nil {
			select {}
		}
		fmt.Fprintln(os.Stderr, err)
		time.Sleep(200 * time.Millisecond)
	}
}

func startWorker(url string, effects io.Writer) (err error) {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, url)
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			pool.Close()
		}
	}()
	store, err := pgstore.Open(ctx, pool, pgstore.Options{Lease: 3 * time.Second})
	if err != nil {
		return err
	}
	attempts, _ := strconv.Atoi(os.Args[2])
	agent := &nanoagent.Agent{Provider: nanoagent.ChatFunc(shopModel), Tools: shopTools(effects), Store: store, Memory: store,
		Limits: nanoagent.Limits{MemoryWindow: 1000}}
	c, err := cluster.Open(ctx, pool, cluster.Options{Agent: agent, Workers: 15, Takeover: 2 * time.Second, Attempts: attempts,
		Logger: slog.New(slog.NewTextHandler(os.Stderr, nil))})
	if err != nil {
		return err
	}
	if err = c.Start(ctx); err != nil {
		_ = c.Shutdown(ctx)
	}
	return err
}

type turnArg struct {
	Turn string `json:"turn"`
}

// shopModel has each turn charge, which must not run twice, and reserve, which may.
func shopModel(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
	time.Sleep(50 * time.Millisecond)
	if key, _ := nanoagent.KeyFrom(ctx); key.Owner == waitingOwner || key.Owner == steeredOwner {
		return sideStep(key.Owner, req.Messages)(ctx, req)
	}
	last := req.Messages[len(req.Messages)-1]
	if last.Role == nanoagent.RoleTool {
		return providertest.Reply("all done")(ctx, req)
	}
	arg := turnArg{last.Parts[len(last.Parts)-2].Text} // the last part is the clock
	if arg.Turn == "poison" {
		os.Exit(3)
	}
	return providertest.Together(providertest.Call("charge", arg), providertest.Call("reserve", arg))(ctx, req)
}

// The turns of these owners make one call of another kind.
const waitingOwner, steeredOwner = "waiting", "steered"

func sideStep(owner string, msgs []nanoagent.Message) providertest.Step {
	last := msgs[len(msgs)-1]
	switch {
	case owner == waitingOwner && strings.HasPrefix(last.Text(), "foreground"):
		return providertest.Call("foreground", "{}")
	case owner == waitingOwner && strings.HasPrefix(last.Text(), "background"):
		return providertest.Call("background", "{}")
	case owner == steeredOwner && last.Role == nanoagent.RoleUser && (len(msgs) < 2 || msgs[len(msgs)-2].Role != nanoagent.RoleTool):
		return providertest.Call("reserve", turnArg{"steered"})
	}
	return providertest.Reply("all done")
}

// confirmTool hands out its id some time before it defers.
func confirmTool(name string, wait nanoagent.Wait) nanoagent.Tool {
	return rt.Tool(name, func(ctx context.Context) (string, error) {
		nanoagent.PendingID(ctx)
		time.Sleep(150 * time.Millisecond)
		return "", nanoagent.Defer(wait)
	})
}

func shopTools(effects io.Writer) *nanoagent.Registry {
	tool := func(name string) *nanoagent.FuncTool[turnArg, string] {
		return nanoagent.NewTool(name, "", func(ctx context.Context, in turnArg) (string, error) {
			time.Sleep(30 * time.Millisecond)
			_, err := fmt.Fprintln(effects, name, in.Turn, nanoagent.IdempotencyKey(ctx))
			time.Sleep(30 * time.Millisecond)
			return name + " ok", err
		})
	}
	reserve := tool("reserve")
	reserve.Idempotent = true
	return nanoagent.NewRegistry(tool("charge"), reserve, confirmTool("foreground", nanoagent.Wait{}), confirmTool("background", nanoagent.Wait{Background: true}))
}

func TestTurnThatKillsItsWorkerIsGivenUp(t *testing.T) {
	t.Parallel()
	url, effects := pgtest.URL(t), t.TempDir()+"/effects"
	c := replica(t, pgtest.Connect(t, url), cluster.Options{Agent: rt.Agent(t)})
	rt.Send(t, c, key, "poison")
	rt.Send(t, c, key, "next")
	for range 2 {
		cmd := spawn(t, url, effects, 2, io.Discard)
		stuck := time.AfterFunc(rt.Patience, func() { _ = cmd.Process.Kill() })
		_ = cmd.Wait()
		stuck.Stop()
		rt.Equal(t, cmd.ProcessState.ExitCode(), 3)
	}
	spawn(t, url, effects, 2, io.Discard)
	status := rt.Settle(t, c, key)
	if status.State != service.StateIdle || len(status.Failed) != 1 || status.Failed[0].TurnID != "poison" {
		t.Errorf("status %+v", status)
	}
	history := rt.History(t, c, key)
	rt.Equal(t, history[:3], []string{"poison user poison", "poison end superseded", "next user next"})
	rt.Equal(t, history[len(history)-1], "next end answer")
}
