package controllers

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/controllers/schedule"
)

// budgetedReader has each namespace's reads take turns. After a start every open request looks for its
// transaction, and one namespace's backlog would otherwise put a hundred reads ahead of everyone's writes.
type budgetedReader struct {
	client.Reader
	budgets *schedule.Budgets
}

func (r budgetedReader) Get(ctx context.Context, key client.ObjectKey, object client.Object, options ...client.GetOption) error {
	defer r.budgets.Reading(key.Namespace)()
	return r.Reader.Get(ctx, key, object, options...)
}

// budgetedWriter has each namespace's writes of transactions take turns.
type budgetedWriter struct {
	client.Writer
	budgets *schedule.Budgets
}

func (w budgetedWriter) Create(ctx context.Context, object client.Object, options ...client.CreateOption) error {
	defer w.budgets.Writing(object.GetNamespace())()
	return w.Writer.Create(ctx, object, options...)
}

func (w budgetedWriter) Update(ctx context.Context, object client.Object, options ...client.UpdateOption) error {
	defer w.budgets.Writing(object.GetNamespace())()
	return w.Writer.Update(ctx, object, options...)
}
