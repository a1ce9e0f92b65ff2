// Package channeltest checks a [bus.Channel] against a fake of its platform,
// through the channel's own client code and a real gateway.
//
// Write a [Platform] that speaks your platform's protocol on a local server and
// reports to a [Screen], then call [Run]. What a channel's Info and interfaces do
// not claim, such as buttons or edits, is skipped.
package channeltest

import (
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/nanoagent/nanoagent/assistant/bus"
)

// The people of the suite. Each id is both a sender's and that of their private chat.
const (
	User     = "1001"
	Stranger = "2002"
)

// Wait is how long a throttled channel must be told to wait.
const Wait = time.Second

// A Platform is a fake chat service. It keeps what people write until a channel
// takes it, as the real one would.
type Platform interface {
	// Channel returns a new client, as after a restart.
	Channel() bus.Channel

	// Token returns the secret that must not reach a log.
	Token() string

	// Write has a person write to the bot, or press a button.
	Write(Message)

	// Redeliver sends the last message again, with the same id.
	Redeliver()

	// Drop cuts every connection without a goodbye.
	Drop()
}

// A Message is what a person does. Only one of Text, File and Press is set.
type Message struct {
	From  string
	Text  string
	File  *bus.File
	Voice bool   // File is speech
	Press string // a button's data
}

// A Post is a message of the bot's, as its reader sees it.
type Post struct {
	Chat    string
	Text    string
	Buttons []bus.Button
	File    *bus.File
}

// A Fault is what a platform should do in place of taking a message.
type Fault int

// The faults.
const (
	None     Fault = iota
	Throttle       // answer 429, and ask for [Wait]
	Cut            // close the connection
)

// A Screen is what people see. It is safe for concurrent use, and its zero value is ready.
type Screen struct {
	mu     sync.Mutex
	posts  []Post
	tries  []time.Time
	fault  Fault
	typing bool
	held   bool
}

func (s *Screen) with(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

// Fault is for the platform to call on each attempt at a new message, and obey.
func (s *Screen) Fault() (f Fault) {
	s.with(func() { f, s.fault, s.tries = s.fault, None, append(s.tries, time.Now()) })
	return f
}

// Show adds a message, and returns its id: 1, 2 and so on.
func (s *Screen) Show(p Post) (id string) {
	s.with(func() {
		s.posts = append(s.posts, p)
		id = strconv.Itoa(len(s.posts))
	})
	return id
}

// Edit replaces a message's text, and reports whether there is such a message.
func (s *Screen) Edit(id, text string) (ok bool) {
	s.with(func() {
		n, _ := strconv.Atoi(id)
		if ok = 1 <= n && n <= len(s.posts); ok {
			s.posts[n-1].Text = text
		}
	})
	return ok
}

// Typing notes that the bot is shown as typing.
func (s *Screen) Typing() { s.with(func() { s.typing = true }) }

// Hold notes that the platform takes no more until the user writes again.
func (s *Screen) Hold() { s.with(func() { s.held = true }) }

// Posts returns the bot's messages so far.
func (s *Screen) Posts() (posts []Post) {
	s.with(func() { posts = slices.Clone(s.posts) })
	return posts
}
