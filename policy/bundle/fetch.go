package bundle

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"time"
)

const fetchTimeout = 20 * time.Second

// A Source says where bundles come from and who signs them.
type Source struct {
	// One of File and URL is set.
	File, URL string
	Key       Key
	// Scope is what the signature's claim of that name must be.
	Scope string
	// Token, if not empty, is sent as a bearer token.
	Token string
	// Roots is nil for the system's.
	Roots *x509.CertPool
}

// String leaves out a URL's query, which may hold a signature that grants access.
func (s Source) String() string {
	if u, err := url.Parse(s.URL); err == nil && s.URL != "" {
		return u.Host + u.Path
	}
	return s.File
}

var errUnchanged = errors.New("the bundle has not changed")

func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readBounded(file)
}

// fetch returns the bundle and its entity tag, or errUnchanged if that is still etag.
func (s Source) fetch(ctx context.Context, etag string) (packed []byte, tag string, err error) {
	if s.URL == "" {
		packed, err = readFile(s.File)
		return packed, "", err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.URL, nil)
	if err != nil {
		return nil, "", errors.New("the URL is malformed")
	}
	if s.Token != "" {
		request.Header.Set("Authorization", "Bearer "+s.Token)
	}
	if etag != "" {
		request.Header.Set("If-None-Match", etag)
	}
	client := http.Client{
		Timeout:       fetchTimeout,
		Transport:     &http.Transport{TLSClientConfig: &tls.Config{RootCAs: s.Roots}, DisableKeepAlives: true, DisableCompression: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	response, err := client.Do(request)
	if err != nil {
		// The outer error quotes the whole URL.
		return nil, "", fmt.Errorf("it cannot be fetched: %w; check the server, and policy.ca", errors.Unwrap(err))
	}
	defer response.Body.Close()
	switch status := response.StatusCode; {
	case status == http.StatusOK:
		packed, err = readBounded(response.Body)
		return packed, response.Header.Get("ETag"), err
	case status == http.StatusNotModified && etag != "":
		return nil, "", errUnchanged
	case status/100 == 3:
		return nil, "", fmt.Errorf("the server answers %d, and no redirect is followed; give the final URL", status)
	default:
		return nil, "", fmt.Errorf("the server answers %d; check the URL and policy.token", status)
	}
}
