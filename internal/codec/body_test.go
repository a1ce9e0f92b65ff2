package codec

import (
	"reflect"
	"testing"

	"github.com/nanoagent/nanoagent"
)

// notEncoded lists the fields that no protocol sends. Any other, such as a new one, must be
// compared, or a change to it would be answered with the bytes that were encoded before.
var notEncoded = map[string]bool{
	"Message.ID": true, "Message.Time": true, "Message.Meta": true, "Message.Final": true, "Message.Stopped": true,
	"Part.Blob": true, "ToolCall.RawArgs": true, "ToolCall.Fault": true,
	"Message.Preview": true, "ToolCall.Via": true, // the loop applies these before it makes a request
}

func TestSameMessagesComparesEveryEncodedField(t *testing.T) {
	sample := func() []nanoagent.Message { return []nanoagent.Message{nanoagent.Assistant("", nanoagent.ToolCall{})} }
	if !sameMessages(sample(), sample()) {
		t.Fatal("equal messages differ")
	}
	for typ, find := range map[reflect.Type]func(*nanoagent.Message) any{
		reflect.TypeFor[nanoagent.Message]():  func(m *nanoagent.Message) any { return m },
		reflect.TypeFor[nanoagent.Part]():     func(m *nanoagent.Message) any { return &m.Parts[0] },
		reflect.TypeFor[nanoagent.ToolCall](): func(m *nanoagent.Message) any { return m.Parts[0].Call },
	} {
		for i := range typ.NumField() {
			name := typ.Name() + "." + typ.Field(i).Name
			if notEncoded[name] {
				continue
			}
			edited := sample()
			change(t, name, reflect.ValueOf(find(&edited[0])).Elem().Field(i))
			if sameMessages(sample(), edited) || sameMessages(edited, sample()) {
				t.Errorf("a change to %s goes unnoticed", name)
			}
			if !sameMessages(snapshot(edited), edited) {
				t.Errorf("a snapshot loses %s", name)
			}
		}
	}
}

func change(t *testing.T, name string, field reflect.Value) {
	switch field.Kind() {
	case reflect.String:
		field.SetString("changed")
	case reflect.Bool:
		field.SetBool(true)
	case reflect.Slice:
		field.Set(reflect.Append(field, reflect.Zero(field.Type().Elem())))
	case reflect.Pointer:
		if field.IsNil() {
			field.Set(reflect.New(field.Type().Elem()))
		} else {
			field.SetZero()
		}
	default:
		t.Fatalf("teach this test to change %s, or list it as not encoded", name)
	}
}
