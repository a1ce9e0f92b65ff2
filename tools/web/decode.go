package web

import (
	"context"
	"fmt"
	"mime"
	"net/http"
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/html/charset"

	"github.com/nanoagent/nanoagent/internal/text"
)

// Real pages declare their charset long after the 1,024 bytes that the standard searches.
const declarationBytes = 64 << 10

var declaration = regexp.MustCompile(`(?is)<!--.*?-->|<(?:meta\s[^>]*?charset|\?xml\s[^>]*?encoding)\s*=\s*["']?\s*([\w:.-]+)`)

// render returns the document as the model should read it, and notes a refresh in its markup.
func (d *document) render(ctx context.Context, plain bool) (string, error) {
	sniffed, _, _ := strings.Cut(http.DetectContentType(d.body), ";")
	mediaType, params, _ := mime.ParseMediaType(d.contentType)
	if mediaType == "" || mediaType == "application/octet-stream" {
		mediaType = sniffed
	}
	isHTML := mediaType == "text/html" || mediaType == "application/xhtml+xml"
	isXML := strings.HasSuffix(mediaType, "xml")
	if !strings.HasPrefix(sniffed, "text/") && !strings.HasPrefix(mediaType, "text/") && !strings.HasSuffix(mediaType, "json") && !isXML {
		return "", fmt.Errorf("the content is binary (%s), and only text can be shown", mediaType)
	}
	content := d.decode(params["charset"], isHTML || isXML)
	if !isHTML {
		return content, nil
	}
	if d.refresh.value == "" {
		d.refresh = metaRefresh(ctx, content)
	}
	if !plain {
		if md, ok := markdown(ctx, content, d.url); ok {
			return md, nil
		}
	}
	return plainText(ctx, content), nil
}

// decode heeds a byte order mark, then the header's charset, then that of the markup.
func (d *document) decode(label string, markup bool) string {
	enc, _, certain := charset.DetermineEncoding(d.body, "text/plain; charset="+label)
	if !certain && markup {
		for _, m := range declaration.FindAllSubmatch(d.body[:min(len(d.body), declarationBytes)], -1) {
			// A declaration that reads as ASCII is not in UTF-16, whatever it says.
			if e, name := charset.Lookup(string(m[1])); e != nil && !strings.HasPrefix(name, "utf-16") {
				enc, certain = e, true
				break
			}
		}
	}
	content := string(d.body)
	whole := content
	if d.cut {
		whole = text.Head(content, len(content)-1)
	}
	if certain || !utf8.ValidString(whole) {
		content, _ = enc.NewDecoder().String(content) // bad bytes become U+FFFD
	}
	return text.Valid(strings.TrimPrefix(content, "\uFEFF"))
}
