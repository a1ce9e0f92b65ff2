package openai

import (
	"bytes"
	"slices"
	"strings"

	"github.com/nanoagent/nanoagent/internal/codec"
)

// details puts reasoning_details together, to be sent back as they would have come whole.
type details struct {
	list  []*detail
	byKey map[detailKey]*detail
}

type detailKey struct {
	kind  string
	index int
}

type detail struct {
	members  []member
	textName string // "text" or "summary"
	text     strings.Builder
}

type member struct {
	name  string
	value codec.Value
}

// add takes an array of entries, and passes the text of each to said.
func (ds *details) add(r *codec.Reply, array codec.Value, streamed bool, said func(codec.Value)) {
	_ = codec.Scan(array, func(s *codec.Scanner) { // it was scanned once already
		for range s.Array {
			var members []member
			for name := range s.Object {
				members = append(members, member{string(name), s.Raw()})
			}
			if len(members) == 0 {
				continue
			}
			d := ds.find(r, members, streamed)
			for _, m := range members {
				if (m.name == "text" || m.name == "summary") && m.value[0] == '"' {
					d.textName = m.name
					r.Add(&d.text, m.value)
					said(m.value)
				} else {
					d.set(r, m)
				}
			}
		}
	})
}

// find returns the entry that a fragment continues, or a new one. Encrypted entries come whole.
func (ds *details) find(r *codec.Reply, members []member, streamed bool) *detail {
	var key detailKey
	for _, m := range members {
		switch m.name {
		case "type":
			key.kind = m.value.Text()
		case "index":
			key.index = m.value.Int()
		}
	}
	if d := ds.byKey[key]; d != nil && streamed && !strings.Contains(key.kind, "encrypted") {
		return d
	}
	if ds.byKey == nil {
		ds.byKey = map[detailKey]*detail{}
	}
	d := &detail{}
	r.Keep(0)
	ds.list, ds.byKey[key] = append(ds.list, d), d
	return d
}

func (d *detail) set(r *codec.Reply, m member) {
	const maxMembers = 64 // keeps the search short
	i := slices.IndexFunc(d.members, func(old member) bool { return old.name == m.name })
	switch {
	case i < 0 && len(d.members) < maxMembers:
		i, d.members = len(d.members), append(d.members, m)
	case i < 0 || !m.value.Present() || string(m.value) == `""` || bytes.Equal(d.members[i].value, m.value):
		return
	}
	r.Keep(len(m.name) + len(m.value))
	d.members[i].value = bytes.Clone(m.value)
}

func (ds *details) signature() string {
	if len(ds.list) == 0 {
		return ""
	}
	out := []byte(`{"reasoning_details":`)
	start := len(out)
	for _, d := range ds.list {
		out = d.appendTo(append(out, ','))
	}
	return string(append(codec.CloseArray(out, start), '}'))
}

func (d *detail) appendTo(dst []byte) []byte {
	dst = append(dst, '{')
	for _, m := range d.members {
		if d.textName == "" || m.name != d.textName {
			dst = append(append(append(dst, `"`+m.name+`":`...), m.value...), ',') // the name still has its escapes
		}
	}
	if d.textName != "" {
		dst = codec.Append(dst, `"`+d.textName+`":`, d.text.String())
	}
	return append(bytes.TrimSuffix(dst, []byte(",")), '}')
}
