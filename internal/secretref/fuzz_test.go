package secretref_test

import (
	"net/url"
	"path"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/internal/secretref"
)

func FuzzParseCredential(f *testing.F) {
	const pasted = "s3cr3t-value"
	for _, text := range []string{"env: A", "file:../a b", "vault:/secret/é/#key", "vault:a/../sys/x", "vault:a /", pasted} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		ref, err := secretref.ParseCredential(text, "/etc")
		if err != nil {
			if strings.Contains(err.Error(), pasted) {
				t.Fatal(err)
			}
			return
		}
		// The digest binds a credential by this text, so it must name one secret.
		if again, err := secretref.ParseCredential(ref.String(), "/etc"); err != nil || again != ref {
			t.Fatalf("%q is written as %q, which reads as %q: %v", text, ref, again, err)
		}
		if inVault := "/v1/" + ref.VaultPath(); ref.VaultPath() != "" {
			if u, err := url.Parse(inVault); err != nil || path.Clean(u.Path) != inVault || strings.HasPrefix(inVault, "/v1/sys/") {
				t.Fatalf("%q leads elsewhere in Vault: %v", text, err)
			}
		}
	})
}
