package kube

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// pageSize keeps one response well within the API server's timeout, also over a slow link.
const pageSize = 5000

// EachPage lists a kind in pages, so that the caller can drop what it does not need of each.
func EachPage[List any, Pointer interface {
	*List
	client.ObjectList
}](ctx context.Context, cluster *Cluster, use func(Pointer), options ...client.ListOption) error {
	for next := ""; ; {
		page := Pointer(new(List))
		if err := cluster.Client.List(ctx, page, append(options, client.Limit(pageSize), client.Continue(next))...); err != nil {
			return err
		}
		if use(page); page.GetContinue() == "" {
			return nil
		}
		next = page.GetContinue()
	}
}
