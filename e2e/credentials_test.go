package e2e

import (
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/e2e/internal/harness"
	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/sidecar/record"
)

func TestEachKindOfCredentialReachesOnlyTheTarget(t *testing.T) {
	t.Parallel()
	const fromFile = "file:./" + harness.CanaryFile
	basic := base64.StdEncoding.EncodeToString([]byte("api:" + harness.Canary))
	type kind struct {
		auth               rig.Auth
		header, value, uri string
	}
	each(t, map[string]kind{
		"bearer": {auth: rig.Auth{Bearer: harness.CanaryEnv}, header: "Authorization", value: "Bearer " + harness.Canary},
		"basic":  {auth: rig.Auth{Basic: map[string]string{"user": "api", "password": fromFile}}, header: "Authorization", value: "Basic " + basic},
		"header": {auth: rig.Auth{Header: map[string]string{"name": "X-Api-Key", "prefix": "key ", "value": fromFile}}, header: "X-Api-Key", value: "key " + harness.Canary},
		"query":  {auth: queryAuth, header: "Authorization", uri: "&api_key=" + harness.Canary},
	}, func(t *testing.T, k kind) {
		s := harness.New(t)
		s.Payments().HTTP.Auth, s.Secrets = k.auth, append(s.Secrets, basic)
		s.Target.Handle(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "echo: ", r.RequestURI, r.Header) })

		const path = "/v1/charges?limit=3"
		harness.Contains(t, s.Start().Agent("bot").Propose(get(path)).Is(record.Executed).Result.Body, "echo: "+path)
		call := s.Target.Received(1)[0]
		equal(t, "the URI", call.URI, path+k.uri)
		equal(t, k.header, call.Header.Get(k.header), k.value)
		if strings.Contains(fmt.Sprint(call), rig.Token("bot")) {
			t.Error("the agent's token reached the target")
		}
	})
}

var queryAuth = rig.Auth{Query: map[string]string{"name": "api_key", "value": harness.CanaryEnv}}

// The harness fails any test in which the secret leaks. Here the rest of each answer must survive too.
func TestAnEchoedSecretIsScrubbed(t *testing.T) {
	t.Parallel()
	const resultLimit = 4096
	half := len(harness.Canary) * 2 / 3
	start, end := harness.Canary[:half], harness.Canary[half:]
	each(t, map[string]http.HandlerFunc{
		"in a header": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("X-Echo", "kept "+harness.Canary)
		},
		"in JSON": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"kept":%q}`, harness.Canary)
		},
		"gzipped": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", "gzip")
			compressed := gzip.NewWriter(w)
			defer compressed.Close()
			fmt.Fprint(compressed, "kept ", harness.Canary)
		},
		"across chunks": func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, "kept ", start)
			_ = http.NewResponseController(w).Flush()
			fmt.Fprint(w, end)
		},
		"across the size cap": func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(w, "%-*s%s%*s", resultLimit-len(start), "kept", harness.Canary, resultLimit, "cut")
		},
	}, func(t *testing.T, echo http.HandlerFunc) {
		s := harness.New(t)
		s.Config.Limits["result"], s.Secrets = strconv.Itoa(resultLimit), append(s.Secrets, start)
		s.Target.Handle(echo)

		action := s.Start().Agent("bot").Propose(get("/v1/balance")).Is(record.Executed)
		stored := s.Person("audrey").Review(action).Is(record.Executed).Result
		harness.Contains(t, stored.Body+stored.Headers["x-echo"], "kept")
		equal(t, "whether the result is marked as cut", stored.Truncated, len(stored.Body) == resultLimit)
		s.Target.Received(1)
	})
}

func TestADialErrorHoldsNoQueryKey(t *testing.T) {
	t.Parallel()
	s := harness.NewFor(t, harness.NewTarget(t))
	s.Payments().HTTP.Auth = queryAuth

	action := s.Start().Agent("bot").Propose(get("/v1/balance")).Is(record.Failed)
	address := strings.TrimPrefix(s.Target.URL(), "http://")
	harness.Contains(t, action.Cause.Reason, address)
	harness.Contains(t, s.AwaitLog("action failed"), address)
}

func TestATargetUnderAPrivateCA(t *testing.T) {
	t.Parallel()
	target := harness.NewTarget(t)
	ca := target.UpWithTLS()
	s := harness.NewFor(t, target).Start()

	harness.Contains(t, s.Agent("bot").Propose(refund(small)).Is(record.Failed).Cause.Reason, "certificate")
	target.Received(0)

	s.Write("ca.pem", ca)
	s.Payments().HTTP.CA = "./ca.pem"
	s.Restart()
	s.Agent("bot").Propose(refund(small)).Is(record.Executed)
	target.ReceivedExactly(refund(small))
}
