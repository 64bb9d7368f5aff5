// Package vault talks to HashiCorp Vault.
//   - Only the config counts: no VAULT_* or proxy variable has any effect.
//   - Every call has a deadline. None is repeated unless Vault refused its token.
//   - A token is renewed, and never revoked, while a call or a lease needs it.
//   - No error holds a token or a value.
package vault

import (
	"context"
	"crypto/tls"
	"encoding/json/v2"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/vault/api"

	"github.com/countersign-dev/countersign/executors/internal/trust"
	"github.com/countersign-dev/countersign/internal/secretref"
)

const (
	// longestCall bounds one operation, with any login that it needs.
	longestCall   = 10 * time.Second
	longestClose  = 3 * time.Second
	largestAnswer = 4 << 20
)

// A Client is safe for concurrent use.
type Client struct {
	api                *api.Client
	address, namespace string
	method             method
	log                *slog.Logger

	session session
	// mounts has the [mount] of each path that was looked up.
	mounts sync.Map
	chores chores
	// open ends when the client is closed.
	open context.Context
	stop context.CancelFunc
}

// New checks c and reads its CA, and uses no network. The error is a
// [*protocol.ConfigError] whose field is below "vault".
func New(c Config, log *slog.Logger) (*Client, error) {
	address, secure, err := c.endpoint()
	if err != nil {
		return nil, err
	}
	client := &Client{address: address, namespace: strings.Trim(c.Namespace, "/"), log: log, session: session{turn: make(chan struct{}, 1)}}
	if client.namespace != "" && !secretref.IsVaultPath(client.namespace) {
		return nil, misconfigured("namespace", "not a plain path", `write one such as "admin/payments"`)
	}
	if client.method, err = c.Auth.method(); err != nil {
		return nil, err
	}
	if client.api, err = newAPI(address, client.namespace, secure); err != nil {
		return nil, misconfigured("address", err.Error(), "correct the address")
	}
	client.open, client.stop = context.WithCancel(context.Background())
	return client, nil
}

// parsedVariables make [api.NewClient] fail when they are malformed or name a
// missing file, even though it is given a config that replaces them.
var parsedVariables = []string{
	api.EnvVaultCACert, api.EnvVaultCACertBytes, api.EnvVaultCAPath, api.EnvVaultClientCert, api.EnvVaultClientKey,
	api.EnvVaultClientTimeout, api.EnvVaultMaxRetries, api.EnvVaultSRVLookup, api.EnvVaultSkipVerify, api.EnvRateLimit,
	api.EnvVaultHeaders, api.EnvVaultProxyAddr, api.EnvHTTPProxy, api.EnvVaultDisableRedirects,
}

var environment sync.Mutex

func newAPI(address, namespace string, secure *tls.Config) (*api.Client, error) {
	environment.Lock()
	defer environment.Unlock()
	for _, name := range parsedVariables {
		if value, set := os.LookupEnv(name); set {
			_ = os.Unsetenv(name)
			defer func() { _ = os.Setenv(name, value) }()
		}
	}
	client, err := api.NewClient(&api.Config{Address: address, HttpClient: trust.Client(secure), MaxRetries: 0, DisableRedirects: true})
	if err != nil {
		return nil, err
	}
	client.ClearToken()
	client.SetNamespace(namespace)
	client.SetWrappingLookupFunc(func(_, _ string) string { return "" })
	return client, nil
}

// String returns the address and the namespace, which together say what a path means.
func (c *Client) String() string {
	if c.namespace == "" {
		return c.address
	}
	return c.address + " namespace " + c.namespace
}

// Close gives up a token that came from a login, once no lease needs it, and
// waits briefly for revocations. Calls that come later still work.
func (c *Client) Close() {
	c.stop()
	c.replace(nil)
	c.chores.wait(longestClose)
}

// An answer is Vault's envelope around data of type D.
type answer[D any] struct {
	LeaseID string `json:"lease_id"`
	Data    D      `json:"data"`
	Auth    struct {
		Token     string `json:"client_token"`
		Seconds   int64  `json:"lease_duration"`
		Renewable bool   `json:"renewable"`
	} `json:"auth"`
}

type noData struct{}

// get fills in the answer also for a 404, which describes a deleted secret.
func get[D any](ctx context.Context, c *Client, token, path string) (answer[D], error) {
	response, err := c.as(token).ReadRawWithContext(ctx, path)
	return decode[D](c, response, err, token)
}

func put[D, B any](ctx context.Context, c *Client, token, path string, body B) (answer[D], error) {
	encoded, err := json.Marshal(body)
	if err != nil {
		return answer[D]{}, fmt.Errorf("the request to %s is not UTF-8 text", path)
	}
	response, err := c.as(token).WriteRawWithContext(ctx, path, encoded)
	return decode[D](c, response, err, token)
}

func (c *Client) as(token string) *api.Logical {
	return c.api.WithRequestCallbacks(func(r *api.Request) { r.ClientToken = token }).Logical()
}

func decode[D any](c *Client, response *api.Response, failure error, token string) (a answer[D], err error) {
	if response == nil {
		return a, fmt.Errorf("cannot reach Vault at %s: %s", c.address, trust.Unanswered(failure))
	}
	defer response.Body.Close()
	// The decoder's errors quote their input.
	readable := json.UnmarshalRead(io.LimitReader(response.Body, largestAnswer), &a) == nil
	switch status := response.StatusCode; {
	case status >= http.StatusMultipleChoices:
		return a, newRefusal(status, failure, token)
	case !readable && status != http.StatusNoContent:
		return a, fmt.Errorf("the answer from %s is incomplete, or is not Vault's", c.address)
	}
	return a, nil
}
