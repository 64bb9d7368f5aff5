package proxy

import (
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/countersign-dev/countersign/executors"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

// The door's own headers. None passes it, in either direction.
const (
	ownPrefix = "Countersign-"

	waitHeader   = ownPrefix + "Wait"
	reasonHeader = ownPrefix + "Reason"

	idHeader     = ownPrefix + "Id"
	stateHeader  = ownPrefix + "State"
	repeatHeader = ownPrefix + "Repeat"
)

// refuseUpgrade lets an offer of h2c pass: some clients make it with every request, and carry on without.
func refuseUpgrade(header http.Header) error {
	for _, protocol := range header["Upgrade"] {
		if !strings.EqualFold(protocol, "h2c") {
			return wire.Refuse(wire.InvalidRequest, "Use plain requests; a streamed answer, such as server-sent events, works.",
				"an upgrade to %.40q is refused, since policy could not see what is sent after it", protocol)
		}
	}
	return nil
}

// endToEnd returns the headers that are meant for the target. The gate refuses any that an agent may not set.
func endToEnd(header http.Header, site executors.HTTPSite, token string) http.Header {
	kept := make(http.Header, len(header))
	for name, values := range header {
		switch {
		case endsHere(name), strings.EqualFold(name, site.CredentialHeader):
		case httpguts.HeaderValuesContainsToken(header["Connection"], name):
		case slices.ContainsFunc(values, func(value string) bool { return holdsToken(value, token) }):
		default:
			kept[name] = values
		}
	}
	return kept
}

func endsHere(name string) bool {
	switch name {
	// Answers are decoded to be scrubbed, so an encoding that the client prefers could only get one withheld.
	case "Accept-Encoding",
		"Authorization", "Connection", "Content-Length", "Expect", "Http2-Settings", "Keep-Alive", "Te", "Trailer", "Transfer-Encoding", "Upgrade":
		return true
	// A load balancer adds these about the way to the door.
	case "Forwarded", "X-Real-Ip":
		return true
	}
	return strings.HasPrefix(name, "X-Forwarded-") || strings.HasPrefix(name, "Proxy-") || strings.HasPrefix(name, ownPrefix)
}

// relayHeader sets the target's headers on the answer.
func (x *exchange) relayHeader() {
	header := x.w.Header()
	// Otherwise the server would guess one.
	header["Content-Type"] = nil
	for name, values := range x.answer.Header {
		switch {
		// Alt-Svc would send the client around the door.
		case name == "Alt-Svc", strings.HasPrefix(name, ownPrefix):
		case x.base != "" && (name == "Location" || name == "Content-Location"):
			header[name] = mapped(values, x.throughDoor)
		case x.base != "" && name == "Link":
			header[name] = mapped(values, x.linksThroughDoor)
		default:
			header[name] = values
		}
	}
}

func mapped(values []string, change func(string) string) []string {
	changed := make([]string, len(values))
	for i, value := range values {
		changed[i] = change(value)
	}
	return changed
}
