package proxy

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"net/http"
	"strings"

	"github.com/countersign-dev/countersign/sidecar/wire"
)

// A refusal is of use only if the client shows it, and each client shows only its own API's errors.

const (
	// Some SDKs parse no other type, application/problem+json included.
	typeJSON = "application/json"
	typeText = "text/plain; charset=utf-8"
	typePush = "application/x-git-receive-pack-request"
)

// A bodyKind is what a refusal needs to know of the request's body.
type bodyKind int

const (
	unread bodyKind = iota
	ordinary
	gitProbe
	gitSideBand
)

func kindOf(r *http.Request, body []byte) bodyKind {
	switch {
	case string(body) == "0000":
		return gitProbe
	case r.Header.Get("Content-Type") == typePush && bytes.Contains(body, []byte("side-band")):
		return gitSideBand
	}
	return ordinary
}

func (x *exchange) inDialect(r *refusal) (status int, contentType string, body []byte) {
	switch client := x.r.UserAgent(); {
	case strings.HasPrefix(client, "git/"):
		return x.forGit(r)
	case strings.Contains(client, " kubernetes/"):
		return r.Status, typeJSON, encode(kubernetesStatus{
			Kind: "Status", APIVersion: "v1", Status: "Failure", Message: r.message(), Reason: strings.ReplaceAll(r.Title, " ", ""), Code: r.Status,
		})
	}
	return r.Status, typeJSON, encode(sdkError{r.Problem, r.message(), sdkDetail{"countersign_error", r.Code, r.message()}})
}

// An sdkError has its message where GitHub's clients look, and where those of Stripe, OpenAI and Anthropic do.
type sdkError struct {
	wire.Problem
	Message string    `json:"message"`
	Error   sdkDetail `json:"error"`
}

type sdkDetail struct {
	Type    string    `json:"type"`
	Code    wire.Code `json:"code"`
	Message string    `json:"message"`
}

type kubernetesStatus struct {
	Kind       string `json:"kind"`
	APIVersion string `json:"apiVersion"`
	Status     string `json:"status"`
	Message    string `json:"message"`
	Reason     string `json:"reason"`
	Code       int    `json:"code"`
}

func encode[T sdkError | kubernetesStatus](value T) []byte {
	body, _ := json.Marshal(value, jsontext.AllowInvalidUTF8(true)) // strings and numbers always encode
	return append(body, '\n')
}

// forGit answers a POST in git's own protocol, with status 200: git shows the
// text of an error status only for its first request, the GET.
func (x *exchange) forGit(r *refusal) (status int, contentType string, body []byte) {
	const fatalBand = "\x03"
	switch asked := x.r.Header.Get("Content-Type"); {
	// Git looks only at the status of a challenge, and of its probe before a large push.
	case r.Status == http.StatusUnauthorized, r.Status == http.StatusProxyAuthRequired, x.sent == gitProbe:
	case asked == "application/x-git-upload-pack-request":
		return http.StatusOK, "application/x-git-upload-pack-result", packet("ERR ", r.message())
	case asked == typePush && (x.sent == unread || x.sent == gitSideBand):
		return http.StatusOK, "application/x-git-receive-pack-result", append(packet(fatalBand, r.message()), "0000"...)
	}
	return r.Status, typeText, []byte(r.message() + "\n")
}

func packet(kind, message string) []byte {
	const lengthDigits = 4
	// The smaller of git's side bands takes 1000 bytes.
	line := kind + strings.ToValidUTF8(message[:min(len(message), 990)], "") + "\n"
	return fmt.Appendf(nil, "%04x%s", lengthDigits+len(line), line)
}
