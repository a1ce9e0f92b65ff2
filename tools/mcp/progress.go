package mcp

import (
	"context"
	"crypto/rand"
	"fmt"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/text"
)

// maxWaitingNotices is how far a call's watcher may fall behind before notices are dropped.
const maxWaitingNotices = 16

// withProgress runs send, and meanwhile passes the server's notices of the call's progress to [nanoagent.Progress].
func (s *server) withProgress(ctx context.Context, params *sdk.CallToolParams, send func()) {
	if nanoagent.CallID(ctx) == "" { // outside a run nobody is watching
		send()
		return
	}
	token, notices, done := rand.Text(), make(chan string, maxWaitingNotices), make(chan struct{})
	params.SetProgressToken(token)
	s.watchers.Store(token, notices)
	defer s.watchers.Delete(token)
	go func() {
		defer close(done)
		send()
	}()
	for {
		select {
		case status := <-notices:
			nanoagent.Progress(ctx, status)
		case <-done:
			return
		}
	}
}

// noteProgress never waits, since that would hold up all the server's notices.
func (s *server) noteProgress(_ context.Context, req *sdk.ProgressNotificationClientRequest) {
	p := req.Params
	if p == nil {
		return
	}
	token, _ := p.ProgressToken.(string)
	notices, ok := s.watchers.Load(token)
	if !ok {
		return
	}
	status := text.Clip(s.redactor.Replace(p.Message), maxError)
	if status == "" {
		if status = fmt.Sprint(p.Progress); p.Total > 0 {
			status += fmt.Sprint(" of ", p.Total)
		}
	}
	select {
	case notices.(chan string) <- status:
	default:
	}
}
