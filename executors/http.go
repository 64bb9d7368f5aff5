package executors

import (
	"encoding/json/jsontext"

	"github.com/countersign-dev/countersign/executors/internal/httpexec"
	"github.com/countersign-dev/countersign/executors/internal/httpreq"
	"github.com/countersign-dev/countersign/executors/internal/protocol"
)

type (
	// An HTTPMessage is a request as it came off the wire: Method, Path with its query, Header and Body.
	HTTPMessage = httpreq.Message
	// An HTTPSite is a target's Address, and the CredentialHeader, CredentialPrefix
	// or CredentialParameter in which its own clients put their key.
	HTTPSite = httpexec.Site
	// An HTTPCopy is a stored result: Status, Header, Body, and in Flaw why it is not the whole answer.
	HTTPCopy = httpexec.Copy
)

// PrepareHTTP is [Boundary.Prepare] for a message, whose header values and body it keeps.
func (b *Boundary) PrepareHTTP(target string, m HTTPMessage) (*Request, error) {
	t, executor, err := b.lookupHTTP(target)
	if err != nil {
		return nil, err
	}
	return t.request(executor.PrepareMessage(m))
}

// HTTPSite fails as [Boundary.PrepareHTTP] would for this target.
func (b *Boundary) HTTPSite(target string) (HTTPSite, error) {
	_, executor, err := b.lookupHTTP(target)
	if err != nil {
		return HTTPSite{}, err
	}
	return executor.Site(), nil
}

func (b *Boundary) lookupHTTP(name string) (*target, httpexec.Relay, error) {
	t, err := b.lookup(name)
	if err != nil {
		return nil, nil, err
	}
	executor, speaksHTTP := t.executor.(httpexec.Relay)
	if !speaksHTTP {
		return nil, nil, protocol.Errorf(ErrUnknownTarget, "target %q takes %s, not HTTP requests", name, t.operation)
	}
	return t, executor, nil
}

// ReadHTTPCopy reads the JSON of a [Captured] HTTP result.
func ReadHTTPCopy(stored jsontext.Value) (*HTTPCopy, error) { return httpexec.ReadCopy(stored) }
