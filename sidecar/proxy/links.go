package proxy

import (
	"net/url"
	"regexp"
	"strings"
)

// throughDoor returns the door's URL for one that points into the target, and any other as it is.
func (x *exchange) throughDoor(reference string) string {
	site, err := url.Parse(x.site.Address)
	if err != nil {
		return reference
	}
	path := reference
	// The path is cut from the text, since a parsed one would be encoded anew.
	if origin := originPattern.FindString(reference); origin != "" {
		if !sameOrigin(origin, site) {
			return reference
		}
		path = reference[len(origin):]
	} else if !strings.HasPrefix(reference, "/") {
		return reference
	}
	below, inside := strings.CutPrefix(path, cutOrigin(x.site.Address))
	if !inside || below != "" && !strings.ContainsAny(below[:1], "/?#") {
		return reference
	}
	return x.base + below
}

var (
	originPattern = regexp.MustCompile(`^(?i:https?:)?//[^/?#]+`)
	// A quoted parameter is matched too, so that brackets inside one are left alone.
	linkPattern = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|<[^>]*>`)
)

func sameOrigin(origin string, site *url.URL) bool {
	other, err := site.Parse(origin)
	return err == nil && originOf(other.Scheme, other.Host) == originOf(site.Scheme, site.Host)
}

func (x *exchange) linksThroughDoor(links string) string {
	return linkPattern.ReplaceAllStringFunc(links, func(match string) string {
		if match[0] != '<' {
			return match
		}
		return "<" + x.throughDoor(match[1:len(match)-1]) + ">"
	})
}
