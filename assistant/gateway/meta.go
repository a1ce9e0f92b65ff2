package gateway

import (
	"context"
	"fmt"
	"maps"

	"github.com/nanoagent/nanoagent/assistant/bus"
)

// The keys that a gateway sets in the [nanoagent.Message.Meta] of each turn.
const (
	MetaChannel = "gateway.channel" // the channel's name
	MetaChat    = "gateway.chat"    // the chat's id on that channel
	MetaSender  = "gateway.sender"  // the id of who wrote; absent in Ask, a job and the heartbeat
)

// metaOf returns the Meta of a message from sender, who is zero if no person sent it.
func (g *Gateway) metaOf(ctx context.Context, chat bus.Chat, sender bus.Sender) (map[string]string, error) {
	values := map[string]string{}
	if g.opts.Meta != nil {
		hosts, err := g.opts.Meta(ctx, chat, sender)
		if err != nil {
			return nil, fmt.Errorf("getting the turn's Meta: %w", err)
		}
		maps.Copy(values, hosts)
	}
	values[MetaChannel], values[MetaChat], values[MetaSender] = chat.Channel, chat.Chat, sender.ID
	if sender.ID == "" {
		delete(values, MetaSender)
	}
	return values, nil
}

type attendedKey struct{}

// Attended reports whether someone can answer questions in the turn for which [Options.Agent]
// was given ctx. That is so in a chat, unless its channel is [bus.Info.Unattended], and
// in [Gateway.Ask] with [AskOptions.Decide].
// Offer the tool of package tools/ask only then.
func Attended(ctx context.Context) bool {
	attended, _ := ctx.Value(attendedKey{}).(bool)
	return attended
}

func withAttended(ctx context.Context, attended bool) context.Context {
	return context.WithValue(ctx, attendedKey{}, attended)
}
