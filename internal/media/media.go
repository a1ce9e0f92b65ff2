// Package media recognises the files that models take.
package media

import "net/http"

// Type returns the media type that data's first bytes show, and whether models take it.
func Type(data []byte) (string, bool) {
	switch t := http.DetectContentType(data); t {
	case "image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf":
		return t, true
	default:
		return t, false
	}
}
