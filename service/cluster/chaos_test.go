//go:build unix

package cluster_test

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/pgtest"
	"github.com/nanoagent/nanoagent/internal/text"
	"github.com/nanoagent/nanoagent/service"
	"github.com/nanoagent/nanoagent/service/cluster"
	rt "github.com/nanoagent/nanoagent/service/internal/runnertest"
)

const (
	chaosSessions = 100
	chaosTurns    = 10 // in each
)

func chaosKey(session int) nanoagent.Key {
	return nanoagent.Key{Owner: fmt.Sprint("owner", session%7), ID: fmt.Sprint(session)}
}

func chaosTurn(session, turn int) string { return fmt.Sprintf("s%d-t%d", session, turn) }

type chaos struct {
	t       *testing.T
	db      *postgres
	client  *cluster.Cluster
	effects string
	log     *os.File
	ended   atomic.Int32
	seen    [chaosSessions][]service.Event // by followers, as it happened
}

func TestChaos(t *testing.T) {
	c := &chaos{t: t, db: privatePostgres(t), effects: t.TempDir() + "/effects"}
	var err error
	c.log, err = os.OpenFile(t.TempDir()+"/log", os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	rt.Must(t, err)
	defer c.showLog()
	agent := rt.Agent(t)
	pool := pgtest.Connect(t, c.db.url())
	c.client = replica(t, pool, cluster.Options{Agent: agent, Logger: slog.New(slog.NewTextHandler(c.log, nil))})

	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	var clients sync.WaitGroup
	defer clients.Wait()
	defer cancel()
	for s := range chaosSessions {
		clients.Go(func() { c.send(ctx, s) })
		clients.Go(func() { c.follow(ctx, s) })
	}
	for s := range chaosSideSessions {
		waiting := nanoagent.Key{Owner: waitingOwner, ID: fmt.Sprint(s)}
		clients.Go(func() { c.wait(ctx, agent.Session(waiting), waiting) })
		clients.Go(func() { c.steer(ctx, nanoagent.Key{Owner: steeredOwner, ID: fmt.Sprint(s)}) })
	}
	c.torment(ctx)
	clients.Wait()
	rt.Must(t, ctx.Err())
	rt.Eventually(t, "no job is left", func() bool { return count(t, pool, "nanoagent_cluster.river_job") == 0 })
	c.verify(agent)
	c.verifyWaitsAndSteering()
}

func (c *chaos) showLog() {
	_ = c.log.Close()
	if data, _ := os.ReadFile(c.log.Name()); c.t.Failed() {
		c.t.Logf("the replicas' log:\n%s", text.Clip(string(data), 20_000))
	}
}

// send stays a few turns ahead of the workers, so that sends meet the faults too.
func (c *chaos) send(ctx context.Context, session int) {
	for turn := 0; turn < chaosTurns && ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		if turn > 2+int(c.ended.Load())/chaosSessions {
			continue
		}
		id := chaosTurn(session, turn)
		if _, err := c.client.Send(ctx, chaosKey(session), rt.Say(id, id)); err == nil {
			turn++
		}
	}
}

// follow reconnects by cursor whenever it fails.
func (c *chaos) follow(ctx context.Context, session int) {
	for after, ends := "", 0; ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
		for e, err := range c.client.Follow(ctx, chaosKey(session), after) {
			if err != nil || e.Cursor == "" && e.Kind != service.EventRestart {
				continue
			}
			c.seen[session], after = append(c.seen[session], e), e.Cursor
			if e.Kind == service.EventEnd {
				c.ended.Add(1)
				if ends++; ends == chaosTurns {
					return
				}
			}
		}
	}
}

// torment strikes by progress and not by the clock, so a slow machine gets the same faults.
func (c *chaos) torment(ctx context.Context) {
	const faults, restartAt = 20, 9
	random := rand.New(rand.NewPCG(7, 2027))
	var workers [3]*exec.Cmd
	for i := range workers {
		workers[i] = spawn(c.t, c.db.url(), c.effects, 100, c.log)
	}
	var kills, freezes int
	for fault := range faults {
		due := int32((fault+1)*chaosSessions*chaosTurns/(faults+1) - random.IntN(20))
		for c.ended.Load() < due && ctx.Err() == nil {
			time.Sleep(10 * time.Millisecond)
		}
		switch i := random.IntN(len(workers)); {
		case fault == restartAt:
			c.db.crash()
			time.Sleep(time.Second)
			c.db.start()
		case random.IntN(2) == 0:
			kill(workers[i])
			workers[i] = spawn(c.t, c.db.url(), c.effects, 100, c.log)
			kills++
		default: // some wake before their turns are taken over, and some after
			frozen := workers[i].Process
			rt.Must(c.t, frozen.Signal(syscall.SIGSTOP))
			time.AfterFunc(time.Duration(500+random.IntN(5500))*time.Millisecond, func() { _ = frozen.Signal(syscall.SIGCONT) })
			freezes++
		}
	}
	c.t.Logf("%d kills, %d freezes and 1 crash of the database", kills, freezes)
}

func (c *chaos) verify(agent *nanoagent.Agent) {
	t := c.t
	data, err := os.ReadFile(c.effects)
	rt.Must(t, err)
	runs := map[string][]string{} // idempotency keys, by tool and turn
	for line := range strings.Lines(string(data)) {
		f := strings.Fields(line)
		runs[f[0]+" "+f[1]] = append(runs[f[0]+" "+f[1]], f[2])
	}
	var unknown, repeated int
	for s := range chaosSessions {
		stored := rt.Follow(t, c.client, chaosKey(s), "")
		stored.Await(service.EventStatus)
		rt.Equal(t, c.seen[s], stored.Log) // nothing that anyone saw was lost or changed
		msgs, err := agent.Session(chaosKey(s)).Messages(t.Context())
		rt.Must(t, err)
		if len(msgs) != 5*chaosTurns {
			t.Fatalf("session %d has %d messages: %q", s, len(msgs), stored.Lines())
		}
		for turn := range chaosTurns {
			id, m := chaosTurn(s, turn), msgs[5*turn:]
			rt.Equal(t, []string{m[0].Text(), m[2].ToolName, m[3].Text(), m[4].Text()}, []string{id, "charge", "reserve ok", "all done"})
			charges, reserves := len(runs["charge "+id]), runs["reserve "+id]
			switch {
			case m[2].Text() == "charge ok" && charges == 1:
			case strings.Contains(m[2].Text(), "outcome is unknown") && charges <= 1:
				unknown++
			default:
				t.Errorf("%s was charged %d times, and the model was told %q", id, charges, m[2].Text())
			}
			if repeated += len(reserves) - 1; len(slices.Compact(reserves)) != 1 {
				t.Errorf("%s reserved under the keys %q", id, reserves)
			}
		}
	}
	t.Logf("%d charges were reported as uncertain, and %d reservations ran again under their key", unknown, repeated)
	if unknown == 0 {
		t.Error("no fault hit a running tool, so the test showed little")
	}
}
