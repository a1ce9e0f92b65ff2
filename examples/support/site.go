package main

import (
	"crypto/rand"
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"errors"
	"io/fs"
	"net/http"
	"strings"
)

//go:embed web
var web embed.FS

const cookieName = "customer"

// customerOf stands in for the shop's sign-in: whoever holds a token is a
// customer of their own. Replace it before others can reach the service.
func customerOf(r *http.Request) (string, error) {
	token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	if cookie, err := r.Cookie(cookieName); token == "" && err == nil {
		token = cookie.Value
	}
	if token == "" {
		return "", errors.New("not signed in")
	}
	sum := sha256.Sum256([]byte(token)) // owners are stored and logged, and tokens should not be
	return hex.EncodeToString(sum[:16]), nil
}

func site(api http.Handler) http.Handler {
	files, _ := fs.Sub(web, "web") // the name is valid
	page := http.FileServerFS(files)
	mux := http.NewServeMux()
	mux.Handle("/v1/", api)
	mux.Handle("/openapi.yaml", api)
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		if _, err := r.Cookie(cookieName); err != nil && r.URL.Path == "/" {
			http.SetCookie(w, &http.Cookie{Name: cookieName, Value: rand.Text(), Path: "/", MaxAge: 365 * 24 * 60 * 60,
				HttpOnly: true, SameSite: http.SameSiteLaxMode})
		}
		w.Header().Set("Content-Security-Policy", "default-src 'self'; frame-ancestors 'none'")
		page.ServeHTTP(w, r)
	})
	return mux
}
