// Package sshexec runs prepared commands over SSH, one to a connection.
//   - No credential is read before the host has met its pin.
//   - A certificate is used only if it can do nothing but run the approved command.
//   - The exec request is the one send. After it, only an exit status shows that the command ran.
//   - Every phase has a deadline, output is bounded and scrubbed, and no error quotes the host's words.
package sshexec

import (
	"encoding/json/jsontext"
	"sync/atomic"
	"time"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors/internal/protocol"
	"github.com/countersign-dev/countersign/executors/internal/secret"
	"github.com/countersign-dev/countersign/executors/internal/sshreq"
	"github.com/countersign-dev/countersign/executors/internal/trust"
)

type target struct {
	authenticator
	endpoint endpoint
	user     string
	pin      *pin
	limits   protocol.Limits
	timeout  time.Duration
	// lacksCredential is set while the last try to obtain one has failed.
	lacksCredential atomic.Bool
}

// New checks c. The error is a [*protocol.ConfigError].
func New(c Config, limits protocol.Limits, timeout time.Duration, secrets *secret.Store) (protocol.Target, error) {
	t := &target{user: c.User, limits: limits, timeout: timeout}
	var err error
	if t.endpoint, err = parseEndpoint(c.Address); err != nil {
		return nil, err
	}
	if err = checkUser(c.User); err != nil {
		return nil, err
	}
	if t.pin, err = newPin(c, t.endpoint); err != nil {
		return nil, err
	}
	if t.authenticator, err = newAuthenticator(c.Auth, secrets); err != nil {
		return nil, err
	}
	return t, nil
}

func (t *target) Identity() envelope.Target {
	return envelope.Target{Address: t.endpoint.String(), User: t.user, Trust: t.pin.String(), Credential: t.reference()}
}

func (t *target) Local() bool { return trust.IsLoopback(t.endpoint.host) }

func (t *target) Prepare(arguments jsontext.Value) (protocol.Request, error) {
	return t.adopt(sshreq.Prepare(arguments, t.limits))
}

func (t *target) Restore(arguments jsontext.Value, payload []byte) (protocol.Request, error) {
	return t.adopt(sshreq.Restore(arguments, payload, t.limits))
}

// Close has nothing to drop: no connection outlives its action.
func (*target) Close() {}

type request struct {
	*sshreq.Request
	target *target
}

func (t *target) adopt(r *sshreq.Request, err error) (protocol.Request, error) {
	if err != nil {
		return nil, err
	}
	return &request{r, t}, nil
}
