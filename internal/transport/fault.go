package transport

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nanoagent/nanoagent/internal/jsonx"
)

// A fault is what a vendor's error body says, whatever its shape.
type fault struct {
	marked     bool // the body says that it is an error
	message    string
	code       string
	labels     []string // codes, types and reasons, for classifying
	status     int      // an HTTP status named in the body
	retryAfter time.Duration
	values     int // read so far
}

// maxValues bounds the work on a body that is all errors.
const maxValues = 200

func parseFault(body []byte) fault {
	var f fault
	var v any
	if len(body) > 0 && json.Unmarshal(body, &v, jsonx.Lenient) == nil {
		f.read(v)
	}
	return f
}

// IsError reports whether raw, the value of a reply's "error", names an error.
// Some servers send an empty one with every reply.
func IsError(raw jsontext.Value) bool {
	if len(raw) == 0 || raw[0] == 'n' || raw[0] == 'f' {
		return false
	}
	f := parseFault(raw)
	return f.message != "" || len(f.labels) > 0 || raw[0] == 't'
}

func (f *fault) read(v any) {
	if v == nil || f.values == maxValues {
		return
	}
	f.values++
	switch v := v.(type) {
	case string:
		f.readText(v)
	case []any:
		for _, item := range v[:min(len(v), 8)] {
			f.read(item)
		}
	case map[string]any:
		f.readObject(v)
	}
}

// readText adds to the message. A gateway may quote in it the body that it got from the vendor.
func (f *fault) readText(s string) {
	start, end := strings.IndexByte(s, '{'), strings.LastIndexByte(s, '}')+1
	var nested map[string]any
	if start < 0 || end < start || len(s) > maxErrorBody || json.Unmarshal([]byte(s[start:end]), &nested, jsonx.Lenient) != nil || nested["error"] == nil {
		f.addToMessage(s)
		return
	}
	f.addToMessage(strings.TrimRight(s[:start], " :-["))
	before := f.message
	if f.read(nested); f.message == before { // its words are in no place that we know
		f.addToMessage(s[start:end])
	}
	f.addToMessage(strings.TrimLeft(s[end:], " .]\n"))
}

func (f *fault) addToMessage(s string) {
	if !strings.Contains(f.message, s) {
		f.message = strings.TrimPrefix(f.message+": "+s, ": ")
	}
}

func (f *fault) readObject(o map[string]any) {
	if inner := o["error"]; inner != nil {
		f.read(inner)
		f.marked = f.marked || f.message != "" || f.code != ""
	}
	for _, name := range []string{"code", "error_code", "status_code", "http_code", "type", "status", "reason", "quotaId"} {
		label, _ := o[name].(string)
		if n, ok := o[name].(float64); ok && n != 0 {
			label = strconv.Itoa(int(n))
		}
		if n, _ := strconv.Atoi(label); n >= 400 && n < 600 {
			f.status = cmp.Or(f.status, n)
		} else if label != "error" {
			f.code = cmp.Or(f.code, label)
		}
		if label != "" {
			f.labels = append(f.labels, label)
		}
	}
	if delay, ok := o["retryDelay"].(string); ok {
		wait, _ := time.ParseDuration(delay) // an unreadable one asks for no wait
		f.retryAfter = boundedWait(wait.Seconds(), time.Second)
	}
	if seconds, ok := o["resets_in_seconds"].(float64); ok {
		f.retryAfter = boundedWait(seconds, time.Second)
	}
	for _, name := range []string{"message", "msg", "status_msg", "detail", "details", "raw", "errors", "base_resp", "violations", "innererror", "loc"} {
		f.read(o[name])
	}
	if metadata, ok := o["metadata"].(map[string]any); ok { // a gateway quotes the vendor behind it here
		f.read(metadata["raw"])
	}
}
