package kube

import (
	"fmt"
	"strings"
	"testing"
)

func TestExamineNamesWhatIsWrong(t *testing.T) {
	c := newCluster(t)
	finds := func(wantReviews, wantKeys string) {
		t.Helper()
		reviews, keys := Examine(t.Context(), c.server.Kubernetes)
		if !strings.Contains(fmt.Sprint(reviews), wantReviews) || !strings.Contains(fmt.Sprint(keys), wantKeys) {
			t.Errorf("got %v and %v, want %q and %q", reviews, keys, wantReviews, wantKeys)
		}
	}
	const nothing = "<nil>"
	c.status.Store(new(`{}`))
	finds(nothing, nothing)
	c.keysHidden.Store(true)
	finds(nothing, "system:service-account-issuer-discovery")
	c.status.Store(new(`{"authenticated":true,"audiences":["countersign"],"user":{"username":"` + botUser + `"}}`))
	finds("set kubernetes.audience", nothing)
	c.write(c.ownToken, "expired")
	finds("does not accept the sidecar's own token", nothing)
	c.server.URL = ""
	finds("KUBERNETES_SERVICE_HOST is not set", nothing)
}
