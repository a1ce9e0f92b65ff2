package bus

import (
	"errors"
	"fmt"
	"time"
)

// ErrHold, from Send, means that the platform takes nothing more for this chat
// until its user writes again. The message and those behind it are kept, and are
// tried again when the user writes, and now and then in case it was a throttle.
var ErrHold = errors.New("the platform takes no more until the user writes again")

// ErrPermanent matches the errors that [Permanent] makes.
var ErrPermanent = errors.New("trying again cannot help")

// Permanent marks an error that no retry can mend. From Run, such as for a
// revoked token, it stops the channel. From Send, such as for a chat that has
// blocked the bot, it gives up that message. A Send that fails for a bad token or
// an expired login is not permanent: the message should wait for a new one.
func Permanent(err error) error { return &permanentError{err} }

type permanentError struct{ err error }

func (e *permanentError) Error() string   { return fmt.Sprint(e.err) }
func (e *permanentError) Unwrap() []error { return []error{ErrPermanent, e.err} }

// RetryAfter marks an error after which the platform has asked for a wait.
func RetryAfter(wait time.Duration, err error) error { return &RetryError{Wait: wait, Err: err} }

// A RetryError is what [RetryAfter] makes.
type RetryError struct {
	Wait time.Duration
	Err  error
}

func (e *RetryError) Error() string { return fmt.Sprintf("%v (retry after %v)", e.Err, e.Wait) }
func (e *RetryError) Unwrap() error { return e.Err }
