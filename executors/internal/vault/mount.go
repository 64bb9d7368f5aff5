package vault

import (
	"context"
	"strings"
)

// A mount is the secrets engine that serves a path.
type mount struct {
	// Path ends with a slash.
	Path    string `json:"path"`
	Type    string `json:"type"`
	Options struct {
		Version string `json:"version"`
	} `json:"options"`
}

// stored reports whether reading returns what was written, and so mints nothing.
func (m mount) stored() bool { return m.Type == "kv" || m.Type == "generic" }

func (m mount) versioned() bool { return m.stored() && m.Options.Version == "2" }

// apiPath turns a path as typed to "vault kv get" into the one that is read.
func (m mount) apiPath(path string) string {
	if name, inside := strings.CutPrefix(path, m.Path); inside && m.versioned() {
		return m.Path + "data/" + name
	}
	return path
}

// mountOf asks as Vault's own CLI does, which needs only some right inside the mount.
// A refusal is worded as a lack of capability on path.
func (c *Client) mountOf(ctx context.Context, capability, path string) (mount, error) {
	if known, ok := c.mounts.Load(path); ok {
		return known.(mount), nil
	}
	var a answer[mount]
	err := c.withToken(ctx, 0, func(ctx context.Context, t *token) (err error) {
		a, err = get[mount](ctx, c, t.value, "sys/internal/ui/mounts/"+path)
		return err
	})
	if refusalIn(err).forbidden() {
		return mount{}, errForbidden(capability, path)
	}
	if err != nil {
		return mount{}, err
	}
	// Inside a namespace, Vault may put that in front.
	for m := &a.Data; m.Path != "" && !strings.HasPrefix(path+"/", m.Path); {
		_, m.Path, _ = strings.Cut(m.Path, "/")
	}
	c.mounts.Store(path, a.Data)
	return a.Data, nil
}
