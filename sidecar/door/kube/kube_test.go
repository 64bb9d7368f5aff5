package kube

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json/v2"
	"encoding/pem"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/countersign-dev/countersign/internal/secretref"
	"github.com/countersign-dev/countersign/sidecar/config"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

const botUser = "system:serviceaccount:agents:bot"

// A cluster stands in for an API server, to count reviews and give answers that a real one does not. e2e has the real one.
type cluster struct {
	*Reviewer
	t               *testing.T
	key             *ecdsa.PrivateKey
	start           time.Time
	passed, reviews atomic.Int64
	ownToken        string
	// status, if set, is that of every review. keysHidden forbids reading the keys.
	status     atomic.Pointer[string]
	keysHidden atomic.Bool
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newKey() *ecdsa.PrivateKey { return must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)) }

func newCluster(t *testing.T) *cluster {
	t.Parallel()
	dir := t.TempDir()
	c := &cluster{t: t, key: newKey(), start: time.Now().Truncate(time.Second), ownToken: filepath.Join(dir, "token")}
	server := httptest.NewTLSServer(c)
	t.Cleanup(server.Close)
	ca := filepath.Join(dir, "ca.crt")
	c.write(ca, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	c.write(c.ownToken, "own\n")
	settings := config.Kubernetes{URL: server.URL, CA: ca, Token: must(secretref.Parse("file:token", dir)), Audience: "countersign"}
	agents := map[string]config.Agent{"bot": {ServiceAccount: "agents/bot"}, "plain": {}}
	c.Reviewer = must(New(settings, agents, func() time.Time { return c.start.Add(time.Duration(c.passed.Load())) }, slog.New(slog.DiscardHandler)))
	return c
}

func (c *cluster) write(path, text string) {
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		c.t.Fatal(err)
	}
}

func (c *cluster) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.Header.Get("Authorization") != "Bearer own":
		w.WriteHeader(http.StatusUnauthorized)
		return
	case r.Method == http.MethodGet && c.keysHidden.Load():
		w.WriteHeader(http.StatusForbidden)
		return
	case r.Method == http.MethodGet:
		_ = json.MarshalWrite(w, jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: c.key.Public(), KeyID: "one"}}})
		return
	}
	c.reviews.Add(1)
	var asked tokenReview
	_ = json.UnmarshalRead(r.Body, &asked)
	status := `{"error":"invalid bearer token"}`
	if set := c.status.Load(); set != nil {
		status = *set
	} else if readClaims(asked.Spec.Token).token.Claims(c.key.Public()) == nil {
		status = fmt.Sprintf(`{"authenticated":true,"audiences":%q,"user":{"username":%q}}`, asked.Spec.Audiences, botUser)
	}
	fmt.Fprintf(w, `{"status":%s}`, status)
}

func (c *cluster) sign(key *ecdsa.PrivateKey, user, audience string, life time.Duration) string {
	signer := must(jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: jose.JSONWebKey{Key: key, KeyID: "one"}}, nil))
	return must(jwt.Signed(signer).Claims(jwt.Claims{ID: rand.Text(), Subject: user, Audience: jwt.Audience{audience}, Expiry: jwt.NewNumericDate(c.now().Add(life))}).Serialize())
}

func (c *cluster) token() string { return c.sign(c.key, botUser, "countersign", time.Hour) }

func (c *cluster) pass(d time.Duration) { c.passed.Add(int64(d)) }

// gives requires an agent's name, a problem's code, or "" for neither.
func (c *cluster) gives(token, want string) {
	c.t.Helper()
	got, problem := c.Agent(token)
	if problem != nil {
		got += string(problem.Code)
	}
	if got != want {
		c.t.Errorf("got %q (%v), want %q", got, problem, want)
	}
}

func (c *cluster) reviewed(want int64) {
	c.t.Helper()
	if got := c.reviews.Load(); got != want {
		c.t.Errorf("%d reviews, want %d", got, want)
	}
}

const refused, unavailable = string(wire.Unauthenticated), string(wire.NotStarted)

func TestOneReviewServesEveryCallerBrieflyAndNeverPastExpiry(t *testing.T) {
	c := newCluster(t)
	token := c.sign(c.key, botUser, "countersign", Fresh+2*time.Second)
	var callers sync.WaitGroup
	for range 50 {
		callers.Go(func() { c.gives(token, "bot") })
	}
	callers.Wait()
	c.reviewed(1)
	c.pass(Fresh)
	c.gives(token, "bot")
	c.pass(2 * time.Second)
	c.gives(token, refused)
	c.reviewed(2)
}

func TestOnlyATokenThatNamesAnAgentIsSent(t *testing.T) {
	c := newCluster(t)
	for _, other := range []string{"", "a-persons-token-of-some-length", "eyJ.a.b", c.sign(c.key, "dana", "countersign", time.Hour), c.token() + strings.Repeat("A", largestToken)} {
		c.gives(other, "")
	}
	c.gives(c.sign(c.key, botUser, "https://kubernetes.default.svc", time.Hour), refused)
	c.gives(c.sign(c.key, botUser+"2", "countersign", time.Hour), refused)
	c.gives(c.sign(c.key, botUser, "countersign", 0), refused)
	c.reviewed(0)
}

func TestTheAnswerMustNameTheAccountAndTheAudience(t *testing.T) {
	c := newCluster(t)
	for _, status := range []string{
		`{"authenticated":true,"user":{"username":"` + botUser + `"}}`,
		`{"authenticated":true,"audiences":["api"],"user":{"username":"` + botUser + `"}}`,
		`{"authenticated":true,"audiences":["countersign"],"user":{"username":"agents/bot"}}`,
		`{"audiences":["countersign"],"user":{"username":"` + botUser + `"}}`,
	} {
		c.status.Store(&status)
		c.gives(c.token(), refused)
	}
	c.reviewed(4)
}

func TestForgedTokensNeitherFloodTheServerNorHoldUpAnAgent(t *testing.T) {
	for _, hidden := range []bool{false, true} {
		t.Run(fmt.Sprint("keys hidden ", hidden), func(t *testing.T) {
			c := newCluster(t)
			c.keysHidden.Store(hidden)
			inUse, forger := c.token(), newKey()
			c.gives(inUse, "bot")
			c.pass(Fresh)
			for i := range 100 {
				want := refused
				if i >= 2*junkRation {
					want = unavailable
				}
				c.gives(c.sign(forger, botUser, "countersign", time.Hour), want)
			}
			c.reviewed(1 + 2*junkRation)
			c.gives(inUse, "bot")
			if !hidden {
				c.gives(c.token(), "bot")
			}
		})
	}
}

func TestRespellingARevokedTokenTakesNothingFromItsAccount(t *testing.T) {
	c := newCluster(t)
	revoked := c.token()
	c.status.Store(new(`{"error":"the pod is gone"}`))
	c.gives(revoked, refused)
	for i := range 2 * accountRation {
		c.gives(revoked+strings.Repeat("\n", i+1), "")
		c.gives(revoked[:i]+"\r"+revoked[i:], "")
	}
	// The last character of an ES256 signature has four spare bits.
	last := len(revoked) - 1
	c.gives(revoked[:last]+string(revoked[last]+1), "")
	c.gives(revoked+"==", "")
	c.reviewed(1)
	c.status.Store(nil)
	c.gives(c.token(), "bot")
}

func TestWithoutAReviewNobodyIsKnownAndTheOwnTokenIsReadAnew(t *testing.T) {
	c := newCluster(t)
	token := c.token()
	c.gives(token, "bot")
	c.write(c.ownToken, "expired")
	c.pass(Fresh)
	c.gives(token, unavailable)
	c.write(c.ownToken, "own")
	c.gives(token, "bot")
}

func TestVerdictsAreBounded(t *testing.T) {
	c := newCluster(t)
	for i := range mostVerdicts + 1 {
		c.remember([32]byte{byte(i), byte(i >> 8)}, verdict{"bot", c.now().Add(Fresh)})
	}
	if len(c.verdicts) > mostVerdicts {
		t.Errorf("%d verdicts are kept", len(c.verdicts))
	}
}
