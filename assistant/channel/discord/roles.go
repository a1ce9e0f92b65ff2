package discord

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/bwmarrin/discordgo"
)

// A role has a BotID if Discord made it for a bot. It then has the bot's name, and
// people often pick it from the list when they mean to mention the bot.
type role struct {
	ID   string `json:"id"`
	Tags struct {
		BotID string `json:"bot_id"`
	} `json:"tags"`
}

func (l *listener) learnRoles(roles []role) {
	for _, r := range roles {
		l.botOfRole[r.ID] = r.Tags.BotID
	}
}

// resolveRoleMentions rewrites a mention of the bot's own role as one of the bot.
// A role that the bot merely shares with others does not count.
func (l *listener) resolveRoleMentions(ctx context.Context, m *message) error {
	for _, id := range m.RoleMentions {
		if _, known := l.botOfRole[id]; !known && l.host.Allowed(sender(m.Author)) {
			if err := l.fetchRoles(ctx, m.Guild); err != nil {
				return err
			}
			if _, known := l.botOfRole[id]; !known { // Do not ask again for each message.
				l.botOfRole[id] = ""
			}
		}
		if bot := l.botOfRole[id]; bot != "" && bot == l.Self {
			m.Content = strings.ReplaceAll(m.Content, "<@&"+id+">", "<@"+l.Self+">")
			m.Mentions = append(m.Mentions, discordgo.User{ID: l.Self})
		}
	}
	return nil
}

// fetchRoles asks for a server's roles, which a resumed session is not sent again.
// An outage is an error, so that the message is read again later. A refusal is not.
func (l *listener) fetchRoles(ctx context.Context, guild string) error {
	var roles []role
	err := l.get(ctx, "/guilds/"+url.PathEscape(guild)+"/roles", &roles)
	if e, ok := errors.AsType[*discordgo.RESTError](err); ok && e.Response.StatusCode < http.StatusInternalServerError {
		l.host.Logger().Warn("cannot read a server's roles, so a mention of the bot's role may be missed", "server", guild, "error", l.explain(err))
		return nil
	}
	l.learnRoles(roles)
	return err
}
