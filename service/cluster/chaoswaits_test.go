//go:build unix

package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/service"
	rt "github.com/nanoagent/nanoagent/service/internal/runnertest"
)

// Beside the plain sessions, some wait for results from outside and some are steered.
const (
	chaosSideSessions = 10 // of each kind
	chaosRounds       = 10 // in each
)

// persist calls try until it succeeds.
func persist(ctx context.Context, try func() bool) {
	for ctx.Err() == nil && !try() {
		time.Sleep(100 * time.Millisecond)
	}
}

// awaitRound spreads the rounds over the faults.
func (c *chaos) awaitRound(ctx context.Context, round int) {
	persist(ctx, func() bool { return int(c.ended.Load()) >= round*chaosSessions*chaosTurns/chaosRounds })
}

// wait plays a webhook that answers as soon as it knows an id, which may be before the wait is stored.
func (c *chaos) wait(ctx context.Context, session *nanoagent.Session, key nanoagent.Key) {
	for round := range chaosRounds {
		c.awaitRound(ctx, round)
		id := fmt.Sprint([]string{"foreground", "background"}[round%2], "-", round)
		persist(ctx, func() bool { _, err := c.client.Send(ctx, key, rt.Say(id, id)); return err == nil })
		var waitIDs []string
		persist(ctx, func() bool {
			status, _ := session.Status(ctx) // after an error it lists none
			waitIDs = status.Expected
			for _, p := range slices.Concat(status.Pending, status.Background) {
				waitIDs = append(waitIDs, p.ID)
			}
			return len(waitIDs) > 0
		})
		persist(ctx, func() bool { // an attempt that seemed to fail may have been taken
			err := c.client.Resume(ctx, key, rt.Answer(waitIDs[0], "confirmed "+id))
			return err == nil || errors.Is(err, nanoagent.ErrUnknownDecision)
		})
		persist(ctx, func() bool {
			status, err := c.client.Status(ctx, key)
			return err == nil && status.State == service.StateIdle
		})
	}
}

// steer sends three messages a round, spaced so that some find a turn running.
func (c *chaos) steer(ctx context.Context, key nanoagent.Key) {
	for i := range 3 * chaosRounds {
		c.awaitRound(ctx, i/3)
		id := fmt.Sprint("m", i)
		persist(ctx, func() bool { _, err := c.client.Steer(ctx, key, rt.Say(id, id)); return err == nil })
		time.Sleep(100 * time.Millisecond)
	}
}

func (c *chaos) verifyWaitsAndSteering() {
	t, joined := c.t, 0
	stored := func(owner string, session int) (texts []string) {
		client := rt.Follow(t, c.client, nanoagent.Key{Owner: owner, ID: fmt.Sprint(session)}, "")
		rt.Equal(t, *client.Await(service.EventStatus).Status, service.Status{State: service.StateIdle})
		for _, e := range client.Log {
			if e.Kind == service.EventEnd && e.Reason != nanoagent.EndAnswer {
				t.Errorf("a turn of %s %d ended as %s", owner, session, e.Reason)
			}
			if m := e.Message; m != nil && (m.Role == nanoagent.RoleUser || owner == waitingOwner) {
				if texts = append(texts, m.Text); m.Joined {
					joined++
				}
			}
		}
		return texts
	}
	var sent []string
	for i := range 3 * chaosRounds {
		sent = append(sent, fmt.Sprint("m", i))
	}
	for s := range chaosSideSessions {
		rt.Equal(t, stored(steeredOwner, s), sent)
		all := strings.Join(stored(waitingOwner, s), "\n")
		for round := range chaosRounds {
			result := fmt.Sprint("confirmed ", []string{"foreground", "background"}[round%2], "-", round)
			if n := strings.Count(all, result); n != 1 {
				t.Errorf("the model of session %d was told %d times of %q:\n%s", s, n, result, all)
			}
		}
	}
	t.Logf("%d of %d steering messages joined a turn", joined, chaosSideSessions*len(sent))
	if joined == 0 {
		t.Error("no message joined a turn, so the test showed little")
	}
}
