package kube

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/countersign-dev/countersign/internal/textfile"
	"github.com/countersign-dev/countersign/sidecar/config"
)

const (
	callTimeout   = 3 * time.Second
	largestAnswer = 1 << 20
)

// A server is the API server.
type server struct {
	config.Kubernetes
	client *http.Client
}

func newServer(c config.Kubernetes) (*server, error) {
	if c.URL == "" {
		return nil, errors.New("an agent has a service_account, but KUBERNETES_SERVICE_HOST is not set; run the sidecar in a pod, or set url, ca and token under kubernetes")
	}
	text, err := textfile.Read(c.CA)
	if err != nil {
		return nil, fmt.Errorf("the API server's CA: %w; mount the pod's service account, or set kubernetes.ca", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("%s holds no PEM certificate; set kubernetes.ca to the API server's CA", c.CA)
	}
	// No proxy and no redirect: the calls carry two tokens.
	return &server{c, &http.Client{
		Timeout:       callTimeout,
		Transport:     &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, MaxIdleConnsPerHost: 8, IdleConnTimeout: time.Minute},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

type tokenReview struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Spec       struct {
		Token     string   `json:"token"`
		Audiences []string `json:"audiences"`
	} `json:"spec"`
	Status struct {
		Authenticated bool     `json:"authenticated"`
		Audiences     []string `json:"audiences"`
		User          struct {
			Username string `json:"username"`
		} `json:"user"`
	} `json:"status,omitzero"`
}

// review returns the account that the token stands for with our audience, or "".
func (s *server) review(ctx context.Context, token string) (account string, _ error) {
	asked := tokenReview{APIVersion: "authentication.k8s.io/v1", Kind: "TokenReview"}
	asked.Spec.Token, asked.Spec.Audiences = token, []string{s.Audience}
	body, err := json.Marshal(&asked)
	if err != nil {
		return "", err
	}
	answer, err := call[tokenReview](ctx, s, http.MethodPost, "/apis/authentication.k8s.io/v1/tokenreviews", body)
	// An authenticator that knows no audiences answers without one, and vouches only for the API server's own.
	if err != nil || !answer.Status.Authenticated || !slices.Contains(answer.Status.Audiences, s.Audience) {
		return "", err
	}
	return accountOf(answer.Status.User.Username), nil
}

func (s *server) keys(ctx context.Context) (*jose.JSONWebKeySet, error) {
	return call[jose.JSONWebKeySet](ctx, s, http.MethodGet, "/openid/v1/jwks", nil)
}

// call quotes no answer in its errors, since a review's holds the token.
func call[T tokenReview | jose.JSONWebKeySet](ctx context.Context, s *server, method, path string, body []byte) (*T, error) {
	own, err := s.Token.Read()
	if err != nil {
		return nil, fmt.Errorf("%w; mount the pod's service account, or set kubernetes.token", err)
	}
	request, err := http.NewRequestWithContext(ctx, method, s.URL+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+own)
	request.Header.Set("Content-Type", "application/json")
	// With this key, net/http tries again if an idle connection was closed. It is not sent.
	request.Header["Idempotency-Key"] = nil
	response, err := s.client.Do(request)
	if err != nil {
		return nil, fmt.Errorf("%w; check kubernetes.url, kubernetes.ca and the network policy", err)
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK, http.StatusCreated:
	case http.StatusUnauthorized:
		return nil, fmt.Errorf("the API server does not accept the sidecar's own token, %s; set kubernetes.token to one for the API server's audience", s.Token)
	case http.StatusForbidden:
		return nil, fmt.Errorf("the sidecar's service account may not %s %s; bind it to the cluster role %s", method, path, roleFor[method])
	default:
		return nil, fmt.Errorf("the API server answered %s %s with status %d", method, path, response.StatusCode)
	}
	answer := new(T)
	if json.UnmarshalRead(io.LimitReader(response.Body, largestAnswer), answer) != nil {
		return nil, fmt.Errorf("the answer to %s %s cannot be read; check that kubernetes.url is the API server's", method, path)
	}
	return answer, nil
}

var roleFor = map[string]string{http.MethodPost: "system:auth-delegator", http.MethodGet: "system:service-account-issuer-discovery"}

// accountOf returns NAMESPACE/NAME for a service account's user name, and "" for any other.
func accountOf(user string) string {
	rest, isAccount := strings.CutPrefix(user, "system:serviceaccount:")
	namespace, name, named := strings.Cut(rest, ":")
	if !isAccount || !named {
		return ""
	}
	return namespace + "/" + name
}
