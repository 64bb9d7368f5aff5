package slacktest

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"time"
)

const ackWithin = 3 * time.Second

// ErrNoAck means that the app took more than three seconds, which is a violation.
var ErrNoAck = errors.New("the app did not acknowledge within 3 s")

func (s *Server) missedAck() error {
	defer s.change()()
	s.violate("interaction: %v", ErrNoAck)
	return ErrNoAck
}

// SetRequestURL sends interactions as signed callbacks to a loopback address,
// or with "" over Socket Mode, which is the default.
func (s *Server) SetRequestURL(address string) error {
	if address != "" {
		u, err := url.Parse(address)
		if err != nil {
			return err
		}
		if ip, err := netip.ParseAddr(u.Hostname()); u.Hostname() != "localhost" && (err != nil || !ip.IsLoopback()) {
			return fmt.Errorf("the request URL %q is not on loopback", address)
		}
	}
	defer s.change()()
	s.requestURL = address
	return nil
}

// A Callback is the HTTP request for one interaction. An empty header is left out.
type Callback struct {
	Body                 []byte
	Timestamp, Signature string
}

// Sign makes a callback. With another secret than [SigningSecret] it is a
// forgery, and with a time five minutes off it is too old or too new.
func Sign(payload []byte, secret string, at time.Time) Callback {
	c := Callback{Body: []byte(url.Values{"payload": {string(payload)}}.Encode()), Timestamp: fmt.Sprint(at.Unix())}
	mac := hmac.New(sha256.New, []byte(secret))
	fmt.Fprintf(mac, "v0:%s:%s", c.Timestamp, c.Body)
	c.Signature = fmt.Sprintf("v0=%x", mac.Sum(nil))
	return c
}

// Post sends a callback as it is to the request URL and returns the app's answer.
func (s *Server) Post(c Callback) (status int, body []byte, err error) {
	s.mu.Lock()
	address := s.requestURL
	s.mu.Unlock()
	request, err := http.NewRequest(http.MethodPost, address, bytes.NewReader(c.Body))
	if err != nil {
		return 0, nil, err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for name, value := range map[string]string{"X-Slack-Request-Timestamp": c.Timestamp, "X-Slack-Signature": c.Signature} {
		if value != "" {
			request.Header.Set(name, value)
		}
	}
	response, err := s.client.Do(request)
	if os.IsTimeout(err) {
		err = s.missedAck()
	}
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	body, err = io.ReadAll(response.Body)
	return response.StatusCode, body, err
}

func (s *Server) sendCallback(i Interaction) (ack []byte, err error) {
	status, body, err := s.Post(Sign(i.Payload(), SigningSecret, s.options.Now()))
	if err == nil && status != http.StatusOK {
		err = fmt.Errorf("the app answered %d: %s", status, body)
	}
	return bytes.TrimSpace(body), err
}
