package vault

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/countersign-dev/countersign/executors/internal/protocol"
)

const capabilitiesSelf = "sys/capabilities-self"

// A Report says whether a config's use of Vault will work. It holds no value.
type Report struct {
	Login Check
	// References is empty if the login failed.
	References []Check
	// Policy is the least that the config needs, in HCL. It is wider than that
	// unless Exact, since Vault would not say what is mounted.
	Policy string
	Exact  bool
}

// A Check has either what was Found or the Err.
type Check struct {
	Subject, Found string
	Err            error
}

// Examine logs in and tries every reference. It mints no secret and signs no key.
func (c *Client) Examine(ctx context.Context, uses []protocol.SecretUse) Report {
	report, needed := Report{Login: c.examineLogin(ctx)}, newPolicy(c.method)
	for _, use := range uses {
		var m *mount
		if report.Login.Err == nil {
			check := Check{Subject: use.Field}
			if m, check.Found, check.Err = c.examine(ctx, use); check.Err != nil {
				check.Found, check.Err = "", fmt.Errorf("%s: %w", use.Ref, check.Err)
			} else {
				check.Found = use.Ref.String() + " " + check.Found
			}
			report.References = append(report.References, check)
		}
		needed.add(use, m)
	}
	report.Policy, report.Exact = needed.String(), len(needed.guessed) == 0
	return report
}

func (c *Client) examineLogin(ctx context.Context) Check {
	check := Check{Subject: "login"}
	check.Err = c.withToken(ctx, 0, func(ctx context.Context, t *token) error {
		if !c.session.takeTurn(ctx) {
			return ctx.Err()
		}
		defer c.session.endTurn()
		check.Found = "logged in at " + c.String()
		switch left := time.Until(t.expires).Round(time.Second); {
		case t.expires.IsZero():
		case t.renewable:
			check.Found += fmt.Sprintf("; the token lasts %s, and is renewed as long as Vault allows", left)
		default:
			check.Found += fmt.Sprintf("; the token lasts %s, and cannot be renewed", left)
		}
		return nil
	})
	return check
}

func (c *Client) examine(ctx context.Context, use protocol.SecretUse) (_ *mount, found string, err error) {
	path := use.Ref.VaultPath()
	if use.Signs {
		if err = c.checkSigner(ctx, path); err == nil {
			err = c.may(ctx, "update", path)
		}
		return nil, "may be asked to sign; the host was not contacted, so its key, the user and the role's own limits show at the first action", err
	}
	m, err := c.mountOf(ctx, "read", path)
	if err != nil {
		return nil, "", err
	}
	if !m.stored() {
		if err = c.may(ctx, "read", path); err == nil {
			err = c.may(ctx, "update", revokeLease)
		}
		return &m, "may be leased from the " + m.Type + " engine and revoked; its role and field show at the first action", err
	}
	secret, err := c.Read(ctx, path, 0)
	if err != nil {
		return &m, "", err
	}
	secret.Lease.Revoke()
	value, err := secret.Field(use.Ref.Field())
	if err == nil && use.Check != nil {
		err = use.Check(value)
	}
	return &m, "is readable", err
}

func (c *Client) may(ctx context.Context, capability, path string) error {
	var a answer[map[string][]string]
	err := c.withToken(ctx, 0, func(ctx context.Context, t *token) (err error) {
		a, err = put[map[string][]string](ctx, c, t.value, capabilitiesSelf, map[string][]string{"paths": {path}})
		return err
	})
	switch has := a.Data["capabilities"]; {
	case refusalIn(err).forbidden():
		return fmt.Errorf(`it cannot be checked without "update" on %s; add that to the token's policy`, capabilitiesSelf)
	case err == nil && !slices.Contains(has, capability) && !slices.Contains(has, "root"):
		return errForbidden(capability, path)
	}
	return err
}
