package wire

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nanoagent/nanoagent"
)

// bindingBeta is the beta that lets a request choose what a broken binding does.
const bindingBeta = "thinking-binding-controls-2026-08-01"

// A prefix is all that comes before a Claude thinking block, as digests.
//
// Newer models take a block back only after the prefix that it was made after.
// Earlier thinking is not part of the content, so blocks may be left out from
// the start, from the end or altogether. Those that remain must be an unbroken
// run, and a block must not return once a later one was made without it.
type prefix struct {
	system, tools, content string

	lastThinking string // the signature of the block before
	thinking     int    // how many blocks come before
}

// A thinkingSignature is what the signature of a thinking block records. The
// server keeps no state, so a history can go on with another server.
type thinkingSignature struct {
	text, model string
	prefix
}

func digest(fields ...string) string {
	sum := sha256.New()
	for _, field := range fields {
		_, _ = fmt.Fprintf(sum, "%d:%s", len(field), field)
	}
	return base64.StdEncoding.EncodeToString(sum.Sum(nil)[:9])
}

// canonical makes JSON's spacing, member order and spelling of numbers not count.
func canonical(raw []byte) string {
	value := jsontext.Value(slices.Clone(raw))
	_ = value.Canonicalize() // what is not JSON stays as it is
	return string(value)
}

// newPrefix starts a prefix. The order of the tools does not count.
func newPrefix(system []nanoagent.Part, tools []nanoagent.ToolSpec) prefix {
	var definitions []string
	for _, t := range tools {
		definitions = append(definitions, digest(t.Name, t.Description, canonical(t.Schema)))
	}
	slices.Sort(definitions)
	return prefix{system: extend(digest(), "system", system...), tools: digest(definitions...), content: digest(), lastThinking: digest()}
}

// extend returns the digest of what sum covers and then parts. White space around a text does not count.
func extend(sum, author string, parts ...nanoagent.Part) string {
	for _, p := range parts {
		if p.Call != nil {
			sum = digest(sum, author, p.Call.ID, p.Call.Name, canonical(p.Call.Args))
		} else if text := strings.TrimSpace(p.Text); text != "" || len(p.Data) > 0 {
			sum = digest(sum, author, text, string(p.Data))
		}
	}
	return sum
}

func (p *prefix) add(role nanoagent.Role, part nanoagent.Part) {
	p.content = extend(p.content, string(role), part)
}

func (p *prefix) addResult(m nanoagent.Message) {
	p.content = extend(digest(p.content, m.CallID, fmt.Sprint(m.IsError)), string(m.Role), m.Parts...)
}

func (p *prefix) addThinking(signature string) {
	p.lastThinking = digest(signature)
	p.thinking++
}

// changeSince says, in the vendor's words, why a block that was made after then
// is not valid after p. It returns "" if the block is valid.
func (p *prefix) changeSince(then prefix) string {
	switch {
	case p.system != then.system:
		return "The `system` prompt differs from the one this block was created with."
	case p.tools != then.tools:
		return "The `tools` list differs from the one this block was created with."
	case p.content != then.content, p.thinking > then.thinking:
		return "Content before this block differs from when it was created."
	case p.thinking > 0 && p.lastThinking != then.lastThinking:
		return "The `thinking` block that preceded this one when it was created is missing from this request."
	}
	return ""
}

// signThinking signs the next block of the reply, and adds it to the prefix.
func (r *Request) signThinking(text string) string {
	p := &r.prefix
	record := fmt.Sprintln(digest(text), digest(r.Model.Model), p.system, p.tools, p.content, p.lastThinking, p.thinking)
	signature := base64.StdEncoding.EncodeToString([]byte(record))
	p.addThinking(signature)
	return signature
}

func readThinkingSignature(signature string) (s thinkingSignature, ok bool) {
	record, err := base64.StdEncoding.DecodeString(signature)
	if err == nil {
		_, err = fmt.Sscanln(string(record), &s.text, &s.model, &s.system, &s.tools, &s.content, &s.lastThinking, &s.thinking)
	}
	return s, err == nil
}

// thought reads a thinking block that came back, whose signature covers signed.
// A block that the vendor would drop without an error is left out of the request.
func (d *anthropicDecoder) thought(block *node, text, signed, signature string) {
	s, ok := readThinkingSignature(signature)
	block.need(ok && s.text == digest(signed), "Invalid `signature` in `thinking` block")
	if s.model != digest(d.Model.Model) {
		return
	}
	if change := d.prefix.changeSince(s.prefix); change != "" && d.claude().bindsThinking() {
		if !d.dropsUnbound {
			block.reject(d.boundElsewhere(block, change))
		}
		return
	}
	d.prefix.addThinking(signature)
	d.say(block, nanoagent.RoleAssistant, reasoning(text, signature))
}

func (d *anthropicDecoder) boundElsewhere(block *node, change string) *Error {
	needsBeta := pick(d.hasBindingBeta, "", "That setting requires the `"+bindingBeta+"` value in the `anthropic-beta` header. ")
	return &Error{Correctable: true, Message: block.path() + ": Invalid `signature` in `thinking` block. The block is bound to a different conversation. " +
		"Remove the block, or set `thinking.block_binding.prefix_mismatch_behavior` to \"drop_block\". " + needsBeta + change}
}

// readBinding reads thinking.block_binding.
func (d *anthropicDecoder) readBinding(binding *node) {
	binding.need(!binding.set() || d.hasBindingBeta, "Extra inputs are not permitted")
	behavior := binding.only("prefix_mismatch_behavior").get("prefix_mismatch_behavior").oneOf("error drop_block")
	d.dropsUnbound = behavior == "drop_block"
}
