package vault

import (
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"
)

const (
	revokeLease = "sys/leases/revoke"
	// longestRevoke is how long a revocation is tried before the lease is left to lapse.
	longestRevoke = 10 * time.Minute
)

// A Secret is what one read gave. It never changes.
type Secret struct {
	// Lease is nil unless the secret is dynamic.
	Lease *Lease
	// Stored means that it is a KV value, which any number of actions may share.
	Stored bool
	// texts has the fields that are strings, and others the rest.
	texts  map[string]string
	others map[string]jsontext.Kind
}

// Field returns a string without the white space around it.
func (s *Secret) Field(name string) (string, error) {
	text, isText := s.texts[name]
	if text != "" {
		return text, nil
	}
	if isText {
		return "", fmt.Errorf("the field %q is empty", name)
	}
	if kind, exists := s.others[name]; exists {
		return "", fmt.Errorf("the field %q is %s; store it as a string", name, kindNames[kind])
	}
	names := slices.AppendSeq(slices.Collect(maps.Keys(s.texts)), maps.Keys(s.others))
	slices.Sort(names)
	return "", fmt.Errorf("there is no field %q; the fields are %.64q", name, names[:min(len(names), 30)])
}

var kindNames = map[jsontext.Kind]string{'n': "null", 't': "a boolean", 'f': "a boolean", '0': "a number", '{': "an object", '[': "a list"}

type fields map[string]jsontext.Value

func newSecret(all fields) *Secret {
	s := &Secret{texts: map[string]string{}, others: map[string]jsontext.Kind{}}
	for name, value := range all {
		var text string
		if value.Kind() == '"' && json.Unmarshal(value, &text) == nil {
			s.texts[name] = strings.TrimSpace(text)
		} else {
			s.others[name] = value.Kind()
		}
	}
	return s
}

// Read reads a path as typed to "vault kv get". A dynamic secret is needed for
// life, and the caller revokes its lease.
func (c *Client) Read(ctx context.Context, path string, life time.Duration) (*Secret, error) {
	_, remembered := c.mounts.Load(path)
	m, err := c.mountOf(ctx, "read", path)
	if err != nil {
		return nil, err
	}
	var tokenLife time.Duration
	if !m.stored() {
		// A read that is abandoned could leave a lease that nobody knows of.
		ctx, tokenLife = context.WithoutCancel(ctx), life
	}
	var a answer[fields]
	var lease *Lease
	err = c.withToken(ctx, tokenLife, func(ctx context.Context, t *token) (err error) {
		if a, err = get[fields](ctx, c, t.value, m.apiPath(path)); a.LeaseID != "" {
			t.users.Add(1)
			lease = &Lease{c, t, a.LeaseID, path}
		}
		return err
	})
	if refusalIn(err).final() {
		// The engine may have been moved, or upgraded to KV version 2.
		c.mounts.Delete(path)
		if remembered {
			if now, err := c.mountOf(ctx, "read", path); err == nil && now != m {
				return c.Read(ctx, path, life)
			}
		}
		err = m.explain(path, a.Data, err)
	}
	if err == nil && m.versioned() {
		var inner fields
		if json.Unmarshal(a.Data["data"], &inner) != nil {
			c.mounts.Delete(path)
			err = errors.New("the answer is not that of KV version 2")
		}
		a.Data = inner
	}
	if err != nil {
		lease.Revoke()
		return nil, err
	}
	s := newSecret(a.Data)
	s.Lease, s.Stored = lease, m.stored() && lease == nil
	return s, nil
}

func (m mount) explain(path string, data fields, err error) error {
	var version struct {
		Number    int    `json:"version"`
		Deleted   string `json:"deletion_time"`
		Destroyed bool   `json:"destroyed"`
	}
	described := json.Unmarshal(data["metadata"], &version) == nil
	name, doubled := strings.CutPrefix(path, m.Path+"data/")
	switch r := refusalIn(err); {
	case described && version.Destroyed:
		return fmt.Errorf(`its latest version, %d, is destroyed; write a new one with "vault kv put"`, version.Number)
	case described && version.Deleted != "":
		return fmt.Errorf(`its latest version, %d, is deleted; restore it with "vault kv undelete", or write a new one`, version.Number)
	case doubled && m.versioned():
		return fmt.Errorf(`cannot read %s; leave out "data/" and write %s, as for "vault kv get"`, m.apiPath(path), m.Path+name)
	case r.forbidden():
		return errForbidden("read", m.apiPath(path))
	case r.status == http.StatusNotFound:
		return fmt.Errorf("there is no secret at %s", path)
	}
	return err
}

// A Lease is a dynamic secret's life.
type Lease struct {
	client   *Client
	token    *token
	id, path string
}

// Revoke ends the lease, in the background. It is called once, and does nothing on nil.
func (l *Lease) Revoke() {
	if l == nil {
		return
	}
	c := l.client
	c.chores.start(func() {
		defer c.release(l.token)
		ctx, cancel := context.WithTimeout(context.Background(), longestRevoke)
		defer cancel()
		var err error
		retry(ctx, func(ctx context.Context) bool {
			ctx, cancel := context.WithTimeout(ctx, longestCall)
			defer cancel()
			_, err = put[noData](ctx, c, l.token.value, revokeLease, map[string]string{"lease_id": l.id})
			return err == nil || refusalIn(err).forbidden()
		})
		// A dead token took its leases with it.
		if err != nil && !refusalIn(err).deadToken() {
			c.log.Error("cannot revoke a Vault lease, which stays valid until it expires", "path", l.path, "error", err)
		}
	})
}
