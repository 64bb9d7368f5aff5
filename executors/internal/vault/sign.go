package vault

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"
)

// A SignRequest asks for a user certificate that can run one command.
type SignRequest struct {
	// PublicKey is in the form of authorized_keys.
	PublicKey                 string
	Principal, KeyID, Command string
	TTL                       time.Duration
}

type signBody struct {
	PublicKey       string            `json:"public_key"`
	Type            string            `json:"cert_type"`
	Principals      string            `json:"valid_principals"`
	KeyID           string            `json:"key_id"`
	TTL             string            `json:"ttl"`
	CriticalOptions map[string]string `json:"critical_options"`
	Extensions      map[string]string `json:"extensions"`
}

type signed struct {
	Certificate string `json:"signed_key"`
}

const caRemedy = `give the engine a CA with "vault write MOUNT/config/ca generate_signing_key=true"`

// roleRemedies pairs a part of Vault's reason with the setting of the role that mends it.
var roleRemedies = []struct{ said, remedy string }{
	{"key_id", "set allow_user_key_ids=true on the role"},
	{"valid_principals", "add the target's user to the role's allowed_users"},
	{"critical options", `add "force-command" to the role's allowed_critical_options`},
	{"cert_type", "set allow_user_certificates=true on the role"},
	{"ttl", "raise the role's max_ttl"},
	{"public_key", "allow the key's type in the role's allowed_user_key_lengths"},
	{"unknown role", `create it with "vault write MOUNT/roles/NAME key_type=ca ..."`},
	{"not allowed by role", "set key_type=ca on the role"},
	{"issuer", caRemedy},
}

// checkSigner comes before any write to path, which in another engine could overwrite a secret.
func (c *Client) checkSigner(ctx context.Context, path string) error {
	m, err := c.mountOf(ctx, "update", path)
	if err == nil && (m.Type != "ssh" || !strings.HasPrefix(path, m.Path+"sign/")) {
		c.mounts.Delete(path)
		return fmt.Errorf(`%s is in the %s engine at %s, and signs no SSH keys; write "vault:MOUNT/sign/ROLE" for an SSH engine`, path, m.Type, m.Path)
	}
	return err
}

// SignSSH asks for no extensions, to which Vault adds the role's default_extensions.
func (c *Client) SignSSH(ctx context.Context, path string, r SignRequest) (certificate string, err error) {
	if err := c.checkSigner(ctx, path); err != nil {
		return "", err
	}
	body := signBody{
		PublicKey: r.PublicKey, Type: "user", Principals: r.Principal, KeyID: r.KeyID, TTL: r.TTL.String(),
		CriticalOptions: map[string]string{"force-command": r.Command},
	}
	var a answer[signed]
	err = c.withToken(ctx, 0, func(ctx context.Context, t *token) (err error) {
		a, err = put[signed](ctx, c, t.value, path, body)
		return err
	})
	switch refused := refusalIn(err); {
	case refused.forbidden():
		return "", errForbidden("update", path)
	case refused.status == http.StatusBadRequest:
		for _, known := range roleRemedies {
			if strings.Contains(strings.ToLower(refused.said), known.said) {
				return "", fmt.Errorf("%w; %s", err, known.remedy)
			}
		}
	case refused.status == http.StatusInternalServerError:
		return "", fmt.Errorf("%w; if the engine is new, %s", err, caRemedy)
	case refused.status == http.StatusNotFound, err == nil && a.Data.Certificate == "":
		c.mounts.Delete(path)
		return "", fmt.Errorf("%s gave no certificate; check that the SSH engine is still mounted there", path)
	}
	return strings.TrimSpace(a.Data.Certificate), err
}
