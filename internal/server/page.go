package server

import (
	"embed"
	"io/fs"
	"net/http"
	"regexp"
	"strings"
)

//go:embed page
var pageFiles embed.FS

func pageHandler() http.Handler {
	files, _ := fs.Sub(pageFiles, "page") // it fails only for a malformed name
	return http.FileServerFS(files)
}

var tileOrigin = regexp.MustCompile(`(?i)^(https?://)([^/?#{}]*\{[^/?#]*\}[^./]*\.)?([\w.:\[\]-]+)`)

// contentPolicy lets the page load only its own files, and images from the tile server.
func contentPolicy(tileURL string) string {
	images := []string{"'self'", "data:"}
	if parts := tileOrigin.FindStringSubmatch(tileURL); parts != nil {
		if parts[2] != "" {
			parts[2] = "*." // for a {s} in the host
		}
		images = append(images, strings.Join(parts[1:], ""))
	}
	return "default-src 'self'; img-src " + strings.Join(images, " ") + "; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
}
