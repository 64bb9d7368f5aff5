package sidecar

import (
	"context"
	"fmt"

	"github.com/countersign-dev/countersign/sidecar/config"
	"github.com/countersign-dev/countersign/sidecar/door/kube"
)

// checkKubernetes finds nothing unless an agent has a service account.
func checkKubernetes(ctx context.Context, c *config.Config) []Finding {
	const subject = "Kubernetes"
	if c.Kubernetes == nil {
		return nil
	}
	switch reviews, keys := kube.Examine(ctx, *c.Kubernetes); {
	case reviews != nil:
		return []Finding{{subject, Failure, reviews.Error(), "Until this is mended, agents cannot be known by their service accounts."}}
	case keys != nil:
		return []Finding{{subject, Warning, keys.Error(), "Tokens are still reviewed, but without the cluster's keys forged ones can hold up an agent's new token."}}
	}
	return []Finding{{Subject: subject, Level: OK, Detail: fmt.Sprintf("%s reviews tokens for the audience %q", c.Kubernetes.URL, c.Kubernetes.Audience)}}
}
