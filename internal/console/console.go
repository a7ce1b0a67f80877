// Package console serves the web console, whose files are inside the binary.
//
// The files hold no data, so anyone may fetch them. The page gets all that it shows
// from the HTTP API, with its user's credentials, and so sees no more than they may.
package console

import (
	"embed"
	"io/fs"
	"net/http"
	"path"
)

//go:embed web/index.html web/icon.svg web/*.css web/*.js web/*/*.js
var files embed.FS

// policy keeps the page to its own node. With trusted types and no policy for them, no string can become markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// contentTypes is fixed, since a browser refuses a module that the machine's own table calls something else.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

// ServeFile answers with the file that the route's {file...} names, or with the page if that is empty.
func ServeFile(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("file")
	if name == "" {
		name = "index.html"
	}
	content, err := fs.ReadFile(files, "web/"+name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", contentTypes[path.Ext(name)])
	w.Header().Set("Content-Security-Policy", policy)
	w.Header().Set("Cross-Origin-Opener-Policy", "same-origin")
	w.Header().Set("Referrer-Policy", "same-origin")
	_, _ = w.Write(content) // It fails only if the client has gone.
}
