package kube

import (
	"context"
	"fmt"

	"github.com/countersign-dev/countersign/sidecar/config"
)

// Examine returns why tokens cannot be reviewed safely, and why the cluster's keys cannot be read.
func Examine(ctx context.Context, c config.Kubernetes) (reviews, keys error) {
	s, err := newServer(c)
	if err != nil {
		return err, nil
	}
	defer s.client.CloseIdleConnections()
	// The sidecar's own token is the only one at hand, and it must not pass.
	own, _ := c.Token.Read() // the review reports a failure
	switch account, err := s.review(ctx, own); {
	case err != nil:
		return err, nil
	case account != "":
		return fmt.Errorf("a token for the API server also passes for the audience %q; set kubernetes.audience to a name that only Countersign has", c.Audience), nil
	}
	_, keys = s.keys(ctx)
	return nil, keys
}
