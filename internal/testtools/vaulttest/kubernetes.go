package vaulttest

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json/v2"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"time"
)

// KubernetesRole is the role that a [Cluster]'s service account is bound to.
const KubernetesRole = "sidecar"

const account = "system:serviceaccount:agents:sidecar"

// A Cluster stands in for the TokenReview API, for one service account.
type Cluster struct{ valid atomic.Pointer[string] }

// Kubernetes enables that login at mount, for a role with a policy.
func (s *Server) Kubernetes(mount, policy string) *Cluster {
	s.t.Helper()
	c := new(Cluster)
	reviewer := httptest.NewTLSServer(http.HandlerFunc(c.review))
	s.t.Cleanup(reviewer.Close)
	s.Write("sys/auth/"+mount, Data{"type": "kubernetes"})
	s.Write("auth/"+mount+"/config", Data{
		"kubernetes_host": reviewer.URL, "disable_local_ca_jwt": true,
		"kubernetes_ca_cert": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: reviewer.Certificate().Raw})),
	})
	s.Write("auth/"+mount+"/role/"+KubernetesRole, Data{
		"bound_service_account_names": "sidecar", "bound_service_account_namespaces": "agents", "audience": "vault", "token_policies": policy,
	})
	return c
}

// Rotate returns a new token of the service account, and ends the one before.
// Vault leaves its signature to the review.
func (c *Cluster) Rotate() string {
	encode := func(part string) string { return base64.RawURLEncoding.EncodeToString([]byte(part)) }
	claims := fmt.Sprintf(`{"aud":["vault"],"sub":%q,"iat":%d,"exp":%d,"kubernetes.io":{"namespace":"agents","serviceaccount":{"name":"sidecar","uid":"1"}}}`,
		account, time.Now().Unix(), time.Now().Add(time.Hour).Unix())
	token := encode(`{"alg":"RS256"}`) + "." + encode(claims) + "." + encode(rand.Text())
	c.valid.Store(&token)
	return token
}

func (c *Cluster) review(w http.ResponseWriter, r *http.Request) {
	var asked struct {
		Spec struct {
			Token string `json:"token"`
		} `json:"spec"`
	}
	valid := c.valid.Load()
	authentic := json.UnmarshalRead(r.Body, &asked) == nil && valid != nil && asked.Spec.Token == *valid
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"status":{"authenticated":%t,"audiences":["vault"],"user":{"username":%q,"uid":"1"}}}`, authentic, account)
}
