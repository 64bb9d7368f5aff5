package proxy

import (
	"net/http"
	"strings"
)

// Takes reports whether a request is in one of this door's forms: under its prefix, to a forward proxy, or in a tunnel.
func Takes(r *http.Request) bool {
	_, inside := r.Context().Value(http.LocalAddrContextKey).(*tunnel)
	return inside || r.Method == http.MethodConnect || r.URL.IsAbs() || strings.HasPrefix(r.RequestURI, prefix)
}
