package openapi_test

import (
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"mime"
	"mime/multipart"
	"net/url"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestStyles(t *testing.T) {
	values := []string{`"a b"`, `["x","y"]`, `{"w":1,"h":true}`}
	for _, c := range []struct {
		in, style string
		want      []string
	}{
		{"path", "", []string{"a%20b", "x,y", "w,1,h,true"}},
		{"path", "explode: true", []string{"a%20b", "x,y", "w=1,h=true"}},
		{"path", "style: label", []string{".a%20b", ".x,y", ".w,1,h,true"}},
		{"path", "style: label, explode: true", []string{".a%20b", ".x.y", ".w=1.h=true"}},
		{"path", "style: matrix", []string{";v=a%20b", ";v=x,y", ";v=w,1,h,true"}},
		{"path", "style: matrix, explode: true", []string{";v=a%20b", ";v=x;v=y", ";w=1;h=true"}},
		{"query", "", []string{"v=a%20b", "v=x&v=y", "w=1&h=true"}},
		{"query", "explode: false", []string{"v=a%20b", "v=x,y", "v=w,1,h,true"}},
		{"query", "style: spaceDelimited", []string{"v=a%20b", "v=x%20y", "v=w%201%20h%20true"}},
		{"query", "style: pipeDelimited", []string{"v=a%20b", "v=x%7Cy", "v=w%7C1%7Ch%7Ctrue"}},
		{"query", "style: deepObject", []string{"v=a%20b", "v%5B0%5D=x&v%5B1%5D=y", "v%5Bw%5D=1&v%5Bh%5D=true"}},
		{"query", "content: {application/json: {}}", []string{"v=%22a%20b%22", "v=%5B%22x%22%2C%22y%22%5D", "v=%7B%22w%22%3A1%2C%22h%22%3Atrue%7D"}},
		{"header", "", []string{"a b", "x,y", "w,1,h,true"}},
		{"header", "explode: true", []string{"a b", "x,y", "w=1,h=true"}},
		{"cookie", "", []string{"v=a%20b", "v=x; v=y", "w=1; h=true"}},
		{"cookie", "explode: false", []string{"v=a%20b", "v=x,y", "v=w,1,h,true"}},
	} {
		t.Run(c.in+" "+c.style, func(t *testing.T) {
			path := "/"
			if c.in == "path" {
				path = "/{v}"
			}
			f := serve(t, oneOperation("get", path, fmt.Sprintf("parameters: [{name: v, in: %s, %s}]", c.in, c.style)))
			for i, value := range values {
				r := f.send(`{"v":` + value + `}`)
				equal(t, strings.TrimLeft(r.RequestURI, "/?")+r.Header.Get("V")+r.Header.Get("Cookie"), c.want[i])
			}
		})
	}
}

var everywhere = oneOperation("get", "/files/{p}/meta", `parameters: [{name: p, in: path, schema: {type: string}},
      {name: q, in: query, allowReserved: true, schema: {type: string}},
      {name: h, in: header, schema: {type: string}}, {name: c, in: cookie, schema: {type: string}}]`)

func TestAnyTextArrivesAsItselfOrIsRefused(t *testing.T) {
	f := serve(t, everywhere)
	pieces := []string{"..", ".", "/", `\`, "?", "#", "&", "=", ";", ",", "%2e", "%", "+", " ", "\r\n", "\x00", "@", ":", "{p}", `"`, "é", "a"}
	random := rand.New(rand.NewPCG(1, 2))
	sent := map[string]int{}
	for range 200 {
		var value string
		for range 1 + random.IntN(4) {
			value += pieces[random.IntN(len(pieces))]
		}
		for _, name := range []string{"p", "q", "h", "c"} {
			want := map[string]string{"p": "x", "q": "x", "h": "x", "c": "x"}
			want[name] = value
			args, _ := json.Marshal(want)
			if _, err := f.call(string(args)); err != nil {
				if f.take() != nil || name == "q" || name == "c" {
					t.Fatalf("%s: %v", args, err)
				}
				continue
			}
			sent[name]++
			r := f.take()[0]
			segments := strings.Split(r.URL.EscapedPath(), "/")
			if len(segments) != 4 || segments[3] != "meta" || len(r.URL.Query()) != 1 || len(r.Cookies()) != 1 {
				t.Fatalf("%s became %s with %v", args, r.RequestURI, r.Header)
			}
			p, _ := url.PathUnescape(segments[2])
			c, _ := url.PathUnescape(r.Cookies()[0].Value)
			want["h"] = strings.TrimSpace(want["h"])
			if diff := cmp.Diff(want, map[string]string{"p": p, "q": r.URL.Query().Get("q"), "h": r.Header.Get("H"), "c": c}); diff != "" {
				t.Fatal(diff)
			}
		}
	}
	if sent["p"] < 100 || sent["h"] < 100 {
		t.Errorf("too few values were sent: %v", sent)
	}
}

func TestValuesThatCannotStayText(t *testing.T) {
	f := serve(t, everywhere)
	for _, p := range []string{".", "..", "a/../b", `..\\b`, "..;x"} {
		f.refuse(`{"p":"`+p+`"}`, `cannot be "." or ".."`)
	}
	f.refuse(`{"p":""}`, "cannot be empty")
	f.refuse(`{"p":"x","h":"a\r\nX-Admin: 1"}`, "line break")
	f.refuse(`{"p":"x","Host":"elsewhere"}`, "Host")
	equal(t, f.send(`{"p":"a..b/.git","q":""}`).RequestURI, "/files/a..b%2F.git/meta?q=")

	serve(t, oneOperation("get", "/{a}{b}", "")).refuse(`{"a":".","b":"."}`, `".."`)
	serve(t, oneOperation("get", "/{v}", "parameters: [{name: v, in: path, style: label}]")).refuse(`{"v":"."}`, `".."`)
	f = serve(t, oneOperation("get", "/{v}", `parameters: [{name: v, in: path}, {name: pipes, in: query, style: pipeDelimited},
      {name: deep, in: query, style: deepObject}, {name: free, in: query}, {name: h, in: header}]`))
	f.refuse(`{"v":[]}`, "cannot be empty")
	f.refuse(`{"v":null}`, "cannot be empty")
	f.refuse(`{"v":[[1]]}`, "inside another")
	f.refuse(`{"v":1,"pipes":["a|b"]}`, `"|"`)
	f.refuse(`{"v":1,"h":["a,b"]}`, `","`)
	f.refuse(`{"v":1,"deep":{"a][b":1}}`, "[ or ]")
	f.refuse(`{"v":1,"free":{"pipes":1}}`, "another parameter")
	equal(t, f.send(`{"v":[9007199254740993,"a,b"],"deep":{"a":{"b":[1]}},"free":[]}`).RequestURI, "/9007199254740993,a%2Cb?deep%5Ba%5D%5Bb%5D%5B0%5D=1")
}

func TestNamesThatClash(t *testing.T) {
	f := serve(t, header+`
paths:
  /städte/{id}?beta=true:
    parameters: [{name: id, in: path}, {name: id, in: query, schema: {type: boolean}}]
    post:
      operationId: op
      parameters: [{name: id, in: query, schema: {type: string}}, {name: id, in: header}, {name: body, in: query},
        {name: query_id, in: query}, {name: 'page[size]', in: query}]
      requestBody: {content: {application/json: {}}}`)
	r := f.send(`{"path_id":1,"query_query_id":"2","header_id":3,"query_body":4,"query_id":5,"page[size]":6,"body":{"id":7}}`)
	equal(t, r.RequestURI+" "+r.Header.Get("Id")+" "+r.body, `/st%C3%A4dte/1?id=2&body=4&query_id=5&page%5Bsize%5D=6&beta=true 3 {"id":7}`)
}

func TestBodies(t *testing.T) {
	for _, c := range []struct{ content, body, wantType, want string }{
		{"application/xml: {schema: {type: object}}, application/json-patch+json: {}, application/json: {}", `{"n":12345678901234567890,"s":"<"}`, "application/json", `{"n":12345678901234567890,"s":"<"}`},
		{"application/merge-patch+json: {schema: {properties: {a: {type: string, nullable: true}}}}", `{"a":null}`, "application/merge-patch+json", `{"a":null}`},
		{"'*/*': {schema: {type: array}}", `[1]`, "application/json", `[1]`},
		{"text/plain: {}", `"a\nb"`, "text/plain", "a\nb"},
		{"application/xml: {schema: {type: string}}", `"<a/>"`, "application/xml", "<a/>"},
		{"application/octet-stream: {schema: {type: string, format: binary}}", `{"base64":"AP8="}`, "application/octet-stream", "\x00\xff"},
		{"'image/*': {}", `{"text":"GIF89a"}`, "image/gif", "GIF89a"},
		{"application/x-www-form-urlencoded: {schema: {type: object}, encoding: {deep: {style: deepObject}, csv: {explode: false}}}",
			`{"a":"x&y=z","list":[1,2],"none":null,"o":{"k":1},"deep":{"k":1},"csv":[1,2]}`,
			"application/x-www-form-urlencoded", "a=x%26y%3Dz&list=1&list=2&o=%7B%22k%22%3A1%7D&deep%5Bk%5D=1&csv=1,2"},
		{"application/x-www-form-urlencoded: {}", `{"a":1}`, "application/x-www-form-urlencoded", "a=1"},
	} {
		f := serve(t, oneOperation("post", "/", "requestBody: {content: {"+c.content+"}}"))
		r := f.send(`{"body":` + c.body + `}`)
		equal(t, r.Header.Get("Content-Type")+" "+r.body, c.wantType+" "+c.want)
		r = f.send(`{}`)
		equal(t, r.Header.Get("Content-Type")+r.body, "")
	}
}

func TestMultipart(t *testing.T) {
	f := serve(t, oneOperation("post", "/", `requestBody: {content: {multipart/form-data: {
      schema: {allOf: [{$ref: '#/components/schemas/Upload'}, {properties: {title: {maxLength: 20}}}]},
      encoding: {cover: {contentType: image/png}}}}}`)+`
components:
  schemas:
    Upload:
      properties:
        title: {type: string}
        meta: {type: object}
        tags: {type: array, items: {type: string}}
        cover: {anyOf: [{type: string, format: binary}, {type: 'null'}]}
        pages: {type: array, items: {contentMediaType: text/plain}}`)
	r := f.send(`{"body":{"title":"a\r\n--b","meta":{"k":1},"tags":["x","y"],"cover":{"filename":"c\".png","base64":"AP8="},"pages":[{"filename":"1.txt","text":"one"}]}}`)
	_, params, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	reader := multipart.NewReader(strings.NewReader(r.body), params["boundary"])
	var got []string
	for part, err := reader.NextPart(); err == nil; part, err = reader.NextPart() {
		data, _ := io.ReadAll(part)
		got = append(got, strings.Join([]string{part.FormName(), part.FileName(), part.Header.Get("Content-Type"), string(data)}, "|"))
	}
	want := []string{"title|||a\r\n--b", `meta||application/json|{"k":1}`, "tags|||x", "tags|||y", "cover|c\".png|image/png|\x00\xff", "pages|1.txt|text/plain; charset=utf-8|one"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	f.refuse(`{"body":{"a\r\nX: y":"1"}}`, "line break")
	f.refuse(`{"body":{"cover":{"filename":"../a","text":""}}}`, "no folder")
	f.refuse(`{"body":{"cover":{"filename":"a","base64":"!"}}}`, "valid")
	f.refuse(`{"body":{"cover":{"filename":"a"}}}`, "either")
}
