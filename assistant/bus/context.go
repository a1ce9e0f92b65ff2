package bus

import "context"

type chatKey struct{}

// WithChat tells tools which chat a turn serves. A gateway does it for every turn.
func WithChat(ctx context.Context, chat Chat) context.Context {
	return context.WithValue(ctx, chatKey{}, chat)
}

// ChatFrom returns the chat that [WithChat] named.
func ChatFrom(ctx context.Context) (Chat, bool) {
	chat, ok := ctx.Value(chatKey{}).(Chat)
	return chat, ok
}
