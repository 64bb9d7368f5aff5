package httpexec

import (
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/countersign-dev/countersign/executors/internal/protocol"
	"github.com/countersign-dev/countersign/executors/internal/secret"
	"github.com/countersign-dev/countersign/executors/internal/trust"
	"github.com/countersign-dev/countersign/internal/secretref"
)

const (
	// unstatedLife is assumed for a token whose server does not say.
	unstatedLife = 5 * time.Minute
	longestLife  = 24 * time.Hour
	// earlyExpiry leaves time to connect, consume and send. A short-lived token gets half its life.
	earlyExpiry        = 30 * time.Second
	largestTokenAnswer = 1 << 20
)

// An OAuth2 is the client credentials grant, whose token is sent as a bearer.
type OAuth2 struct {
	TokenURL, ClientID string
	ClientSecret       secretref.Ref
	Scopes             []string
	Audience           string
	// CA is as in [Config], for the token URL.
	CA string
	// SecretInBody is for a server that does not take HTTP Basic authentication.
	SecretInBody bool
}

type oauth struct {
	config OAuth2
	client *http.Client
	// identity is everything that decides whose token it is and what it may do.
	identity string
	kept     atomic.Pointer[accessToken]
	flight   secret.Flight
}

type accessToken struct {
	value        string
	obtainedWith []string
	until        time.Time
}

func newOAuth(c OAuth2) (*oauth, error) {
	e, err := parseEndpoint(c.TokenURL)
	if err != nil {
		return nil, misconfigured("auth.oauth2.token_url", "not a plain http or https URL", `write one such as "https://login.example.com/oauth/token"`)
	}
	tlsConfig, pinned, err := newTLS(e, c.CA)
	if fault, ok := errors.AsType[*protocol.ConfigError](err); ok {
		return nil, misconfigured("auth.oauth2.ca", fault.Problem, fault.Remedy)
	}
	switch {
	case tlsConfig == nil && !e.isLoopback():
		return nil, misconfigured("auth.oauth2.token_url", "http:// would send the client secret unencrypted", "use https://")
	case c.ClientID == "":
		return nil, misconfigured("auth.oauth2.client_id", "the client has no id", "give the one that the provider issued")
	}
	o := &oauth{config: c, client: trust.Client(tlsConfig)}
	facts := o.form()
	facts.Del("grant_type")
	facts.Set("client_id", c.ClientID)
	if pinned != "" {
		facts.Set("ca", pinned)
	}
	o.identity = c.TokenURL + " " + facts.Encode()
	return o, nil
}

func (o *oauth) form() url.Values {
	form := url.Values{"grant_type": {"client_credentials"}}
	if len(o.config.Scopes) > 0 {
		form.Set("scope", strings.Join(o.config.Scopes, " "))
	}
	if o.config.Audience != "" {
		form.Set("audience", o.config.Audience)
	}
	return form
}

// cached returns nil unless there is a token that is good for longer than margin.
func (o *oauth) cached(margin time.Duration) *accessToken {
	if t := o.kept.Load(); t != nil && time.Until(t.until) > margin {
		return t
	}
	return nil
}

func (o *oauth) forget(refused string) {
	if t := o.kept.Load(); t != nil && t.value == refused {
		o.kept.CompareAndSwap(t, nil)
	}
}

func (o *oauth) token(ctx context.Context, source *secret.Source, leases *secret.Leases) (t *accessToken, err error) {
	if t = o.cached(0); t != nil {
		return t, nil
	}
	obtain := func() (err error) {
		if t = o.cached(0); t == nil {
			t, err = o.fetch(ctx, source, leases)
		}
		return err
	}
	if err = o.flight.Share(ctx, obtain); t == nil && err == nil {
		err = obtain()
	}
	return t, err
}

func (o *oauth) fetch(ctx context.Context, source *secret.Source, leases *secret.Leases) (*accessToken, error) {
	clientSecret, err := readLine(ctx, source, leases)
	if err != nil {
		return nil, err
	}
	t, err := o.exchange(ctx, clientSecret)
	if err != nil {
		source.Forget()
		return nil, fmt.Errorf("no token from %s: %w", o.config.TokenURL, err)
	}
	// A token may end with the leased secret that it was issued to.
	if !leases.Any() {
		o.kept.Store(t)
	}
	return t, nil
}

func (o *oauth) exchange(ctx context.Context, clientSecret string) (*accessToken, error) {
	ctx, cancel := context.WithTimeout(ctx, longestConnect)
	defer cancel()
	form, header := o.form(), http.Header{"Content-Type": {"application/x-www-form-urlencoded"}, "Accept": {"application/json"}}
	// RFC 6749, section 2.3.1, has both parts form-encoded first.
	pair := basic(url.QueryEscape(o.config.ClientID), url.QueryEscape(clientSecret))
	if o.config.SecretInBody {
		form.Set("client_id", o.config.ClientID)
		form.Set("client_secret", clientSecret)
	} else {
		header.Set("Authorization", "Basic "+pair)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, o.config.TokenURL, strings.NewReader(form.Encode()))
	if err != nil {
		return nil, err
	}
	request.Header = header
	asked := time.Now()
	response, err := o.client.Do(request)
	if err != nil {
		return nil, errors.New(trust.Unanswered(err))
	}
	defer response.Body.Close()
	value, life, err := readToken(response)
	if err != nil {
		return nil, err
	}
	return &accessToken{value, []string{clientSecret, pair}, asked.Add(life - min(earlyExpiry, life/2))}, nil
}

// oauthErrors are the only words of a refusal that are passed on, since the rest may echo the secret.
var oauthErrors = []string{
	"invalid_request", "invalid_client", "invalid_grant", "invalid_scope", "invalid_target",
	"unauthorized_client", "unsupported_grant_type", "access_denied",
}

func readToken(response *http.Response) (value string, life time.Duration, err error) {
	var answer struct {
		Token string `json:"access_token"`
		Type  string `json:"token_type"`
		// Some servers quote the number.
		Seconds jsontext.Value `json:"expires_in"`
		Error   string         `json:"error"`
	}
	readable := json.UnmarshalRead(io.LimitReader(response.Body, largestTokenAnswer), &answer) == nil
	switch {
	case slices.Contains(oauthErrors, answer.Error):
		return "", 0, fmt.Errorf("it answered %d, %s; check client_id, client_secret, scopes and secret_in_body", response.StatusCode, answer.Error)
	case response.StatusCode/100 == 3:
		return "", 0, errors.New("it redirects, which is not followed; set token_url to the final address")
	case response.StatusCode/100 != 2:
		return "", 0, fmt.Errorf("it answered %d", response.StatusCode)
	case !readable || answer.Token == "" || hasControl(answer.Token):
		return "", 0, errors.New("its answer holds no usable access_token")
	case answer.Type != "" && !strings.EqualFold(answer.Type, "bearer"):
		return "", 0, errors.New("its token is not a bearer token")
	}
	life = unstatedLife
	if seconds, err := strconv.ParseFloat(strings.Trim(string(answer.Seconds), `"`), 64); err == nil && seconds >= 0 {
		life = time.Duration(min(seconds, longestLife.Seconds()) * float64(time.Second))
	}
	return answer.Token, life, nil
}
