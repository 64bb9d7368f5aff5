package wire

import (
	"encoding/base64"
	"regexp"
	"strings"
	"time"
)

// ProxySetup is what a program needs to use the sidecar as its HTTPS_PROXY.
type ProxySetup struct {
	// CA is the certificate to trust, in PEM.
	CA      string        `json:"ca"`
	Targets []ProxyTarget `json:"targets"`
	// MaxWaitSeconds is the longest that one request waits for people.
	MaxWaitSeconds float64 `json:"max_wait_seconds"`
	// Withhold names the environment variables in which the sidecar keeps secrets.
	Withhold []string `json:"withhold,omitempty"`
}

// A ProxyTarget is an HTTP target and the URL that clients ask for.
type ProxyTarget struct {
	Name string `json:"name"`
	URL  string `json:"url"`
}

// TunnelRefusal opens the reason phrase of a refused CONNECT.
const TunnelRefusal = "Countersign: "

// A ProxyUser is the user name in a proxy URL, such as "task=ticket-1,wait=10m".
// It is the one setting that every client passes on.
type ProxyUser struct {
	Task string
	// Wait is a duration with its unit, or "".
	Wait string
	// Self is the HOST:PORT by which the client knows the sidecar.
	Self string
}

// Clients decode percent escapes in a user name once, twice or never, so any
// value that would need one is written as a tilde and base64url.
var plainSetting = regexp.MustCompile(`^[A-Za-z0-9_.-]+$`)

const encodedSetting = "~"

func (u ProxyUser) String() string {
	var settings []string
	for _, setting := range [][2]string{{"task", u.Task}, {"wait", u.Wait}, {"self", u.Self}} {
		name, value := setting[0], setting[1]
		if value == "" {
			continue
		}
		if !plainSetting.MatchString(value) {
			value = encodedSetting + base64.RawURLEncoding.EncodeToString([]byte(value))
		}
		settings = append(settings, name+"="+value)
	}
	return strings.Join(settings, ",")
}

// ParseProxyUser reads a user name. One without "=", such as "agent", sets nothing.
// No error quotes the name, into which someone may have pasted a token.
func ParseProxyUser(name string) (u ProxyUser, _ *Problem) {
	if !strings.Contains(name, "=") {
		return u, nil
	}
	fields := map[string]*string{"task": &u.Task, "wait": &u.Wait, "self": &u.Self}
	for setting := range strings.SplitSeq(name, ",") {
		key, value, _ := strings.Cut(setting, "=")
		field := fields[key]
		if field == nil || value == "" {
			return ProxyUser{}, badProxyUser("has an unknown, repeated or empty setting")
		}
		delete(fields, key)
		if encoded, ok := strings.CutPrefix(value, encodedSetting); ok {
			decoded, err := base64.RawURLEncoding.DecodeString(encoded)
			if err != nil {
				return ProxyUser{}, badProxyUser("has a tilde that is not followed by base64url")
			}
			value = string(decoded)
		}
		*field = value
	}
	if wait, err := time.ParseDuration(u.Wait); u.Wait != "" && (err != nil || wait < 0) {
		return ProxyUser{}, badProxyUser("has a wait that is not a duration with its unit")
	}
	return u, nil
}

func badProxyUser(fault string) *Problem {
	return Refuse(InvalidRequest, "Write it as task=NAME,wait=2m.", "the proxy URL's user name %s", fault)
}
