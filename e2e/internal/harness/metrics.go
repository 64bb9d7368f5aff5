package harness

import (
	"cmp"
	"io"
	"net/http"
)

// Metrics returns the answer to GET /metrics with these headers.
func (s *Sidecar) Metrics(headers map[string]string) string {
	s.t.Helper()
	text, err := s.scrape(headers)
	check(s.t, err)
	return string(text)
}

func (s *Sidecar) scrape(headers map[string]string) ([]byte, error) {
	request, err := http.NewRequest(http.MethodGet, "http://"+cmp.Or(headers["Host"], "countersign")+"/metrics", nil)
	if err != nil {
		return nil, err
	}
	for name, value := range headers {
		request.Header.Set(name, value)
	}
	response, err := clientFor(s.At.Admin).Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	s.remember(text)
	return text, err
}
