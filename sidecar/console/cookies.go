package console

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json/v2"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/countersign-dev/countersign/sidecar/config"
)

// A jar signs cookies and forms. Replicas of a deployment have equal jars.
type jar struct {
	key    []byte
	prefix string
	secure bool
	now    func() time.Time
}

func newJar(signing ed25519.PrivateKey, c *config.Config, now func() time.Time) (*jar, error) {
	key, err := hkdf.Key(sha256.New, signing.Seed(), nil, "countersign console v1 "+c.Name, sha256.Size)
	if err != nil {
		return nil, err
	}
	j := &jar{key: key, secure: c.Admin.Secure() || strings.HasPrefix(c.PublicURL, "https:"), now: now}
	// Cookies know no ports, and one machine may run several sidecars.
	j.prefix = "countersign-" + j.mac("name")[:6] + "-"
	if j.secure {
		j.prefix = "__Host-" + j.prefix
	}
	return j, nil
}

// mac signs parts, of which the first says what the signature is for.
func (j *jar) mac(parts ...string) string {
	mac := hmac.New(sha256.New, j.key)
	fmt.Fprintf(mac, "%q", parts)
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

func same(a, b string) bool { return hmac.Equal([]byte(a), []byte(b)) }

// formToken is what the forms of one browser bear.
func (j *jar) formToken(browser string) string { return j.mac("form", browser) }

func (j *jar) accepts(token, browser string) bool { return same(token, j.formToken(browser)) }

func (j *jar) write(w http.ResponseWriter, name, value string, seconds int) {
	// Lax, since people arrive by a link in Slack or from their provider.
	http.SetCookie(w, &http.Cookie{
		Name: j.prefix + name, Value: value, Path: "/", MaxAge: seconds, HttpOnly: true, Secure: j.secure, SameSite: http.SameSiteLaxMode,
	})
}

// A cookie names a signed, expiring value that the browser keeps.
type cookie[T any] string

type expiring[T any] struct {
	Value T     `json:"v"`
	Until int64 `json:"until"`
}

func (name cookie[T]) set(j *jar, w http.ResponseWriter, value T, life time.Duration) error {
	text, err := json.Marshal(expiring[T]{value, j.now().Add(life).Unix()})
	if err != nil {
		return err
	}
	body := base64.RawURLEncoding.EncodeToString(text)
	j.write(w, string(name), body+"."+j.mac("cookie", string(name), body), int(life.Seconds()))
	return nil
}

func (name cookie[T]) get(j *jar, r *http.Request) (none T, valid bool) {
	for _, sent := range r.CookiesNamed(j.prefix + string(name)) {
		body, signature, _ := strings.Cut(sent.Value, ".")
		if !same(signature, j.mac("cookie", string(name), body)) {
			continue
		}
		var kept expiring[T]
		if text, err := base64.RawURLEncoding.DecodeString(body); err == nil && json.Unmarshal(text, &kept) == nil && j.now().Unix() < kept.Until {
			return kept.Value, true
		}
	}
	return none, false
}

func (name cookie[T]) clear(j *jar, w http.ResponseWriter) { j.write(w, string(name), "", -1) }
