package gateway

import (
	"context"
	"errors"
	"fmt"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/internal/media"
	"github.com/nanoagent/nanoagent/internal/retry"
	"github.com/nanoagent/nanoagent/internal/text"
)

const (
	mediaDir       = "media"
	maxAttachments = 20
	maxShownBytes  = 10 << 20 // of one message's images and PDFs, given to the model itself
	downloadTries  = 3
)

var errTooLarge = errors.New("it is too large")

// compose turns a stored message into the model's. What goes wrong with an
// attachment is told to the model, so that the user hears of it.
func (l *lane) compose(ctx context.Context, t *turn, e *entry) nanoagent.Message {
	msg := nanoagent.User(spoken(&e.Message))
	msg.ID = e.ID
	room := maxShownBytes
	for i, a := range e.Message.Attachments {
		if i == maxAttachments {
			msg.Parts = append(msg.Parts, nanoagent.Text(fmt.Sprintf("[Only the first %d attachments were taken. Tell the user.]", i)))
			break
		}
		name := digest(fmt.Sprint(e.ID, i))[:8] + "-" + safeName(a.Name)
		note, data := l.attachment(ctx, t, a, name)
		msg.Parts = append(msg.Parts, nanoagent.Text(note))
		if _, ok := media.Type(data); ok && len(data) <= room {
			msg.Parts, room = append(msg.Parts, nanoagent.File(data)), room-len(data)
		}
	}
	return msg
}

// attachment fetches and saves one file, and describes it.
func (l *lane) attachment(ctx context.Context, t *turn, a bus.Attachment, name string) (note string, data []byte) {
	if a.Voice && !text.Blank(a.Transcript) {
		return "[Voice message] " + a.Transcript, nil
	}
	data, err := l.download(ctx, a)
	if err != nil {
		l.log.Warn("cannot download an attachment", "chat", l.addr.String(), "error", err)
		why := "the download failed"
		if errors.Is(err, errTooLarge) {
			why = fmt.Sprintf("it is larger than %d bytes", l.opts.Limits.Attachment)
		}
		return fmt.Sprintf("[The attachment %s was not received: %s. Tell the user.]", safeName(a.Name), why), nil
	}
	where := "saved as " + mediaDir + "/" + name
	if err := save(t.workspace, name, data); err != nil {
		l.log.Warn("cannot save an attachment", "chat", l.addr.String(), "error", err)
		where = safeName(a.Name) + ", which could not be saved"
	}
	if !a.Voice {
		return "[Attachment " + where + "]", data
	}
	if l.opts.Transcribe != nil {
		ctx, cancel := context.WithTimeout(ctx, fileTimeout)
		defer cancel()
		said, err := l.opts.Transcribe(ctx, name, data)
		if err == nil && !text.Blank(said) {
			return "[Voice message] " + said, nil
		}
		l.log.Warn("cannot transcribe a voice message", "chat", l.addr.String(), "error", err)
	}
	return "[Voice message " + where + ". It could not be transcribed. Tell the user.]", nil
}

func (l *lane) download(ctx context.Context, a bus.Attachment) ([]byte, error) {
	source, ok := l.route.Channel.(bus.Downloader)
	if !ok {
		return nil, errors.New("the channel is not a bus.Downloader")
	}
	if a.Size > l.opts.Limits.Attachment {
		return nil, errTooLarge
	}
	ctx, cancel := context.WithTimeout(ctx, fileTimeout)
	defer cancel()
	for try := 1; ; try++ {
		var data []byte
		body, err := source.Download(ctx, a.Ref)
		if err == nil {
			data, err = readAtMost(body, l.opts.Limits.Attachment)
		}
		final := err == nil || errors.Is(err, errTooLarge) || errors.Is(err, bus.ErrPermanent)
		if final || try == downloadTries || !retry.Sleep(ctx, backoff(err, try, sendTimeout)) {
			return data, err
		}
	}
}
