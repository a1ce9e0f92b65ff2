package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/tools/recall"
)

const instructions = `You are the support assistant of Fernway, a shop for outdoor gear.
Look orders up rather than guess. Only a delivered order can be refunded, and the
customer is asked to confirm each refund. Remember lasting preferences.
Answer briefly, in plain text.`

func newAgent(model nanoagent.LLMProvider, sessions nanoagent.SessionStore, memory nanoagent.Memory, refunds ledger) *nanoagent.Agent {
	s := shop{refunds}
	list := nanoagent.NewTool("list_orders", "List the customer's orders.", s.list)
	get := nanoagent.NewTool("get_order", "Look up one order.", s.get)
	list.ReadOnly, get.ReadOnly = true, true

	refund := nanoagent.NewTool("refund_order", "Refund a delivered order in full.", s.refund)
	refund.NeedsApproval = func(refundRequest) bool { return true }
	refund.Idempotent = true // the ledger knows a repeat by its key

	return &nanoagent.Agent{
		Provider:     model,
		Instructions: instructions,
		Tools:        nanoagent.NewRegistry(append(recall.Tools(memory), list, get, refund)...),
		Store:        sessions,
		Memory:       memory,
		Limits:       nanoagent.Limits{Iterations: 8},
	}
}

type order struct {
	ID     string `json:"id"`
	Item   string `json:"item"`
	Total  string `json:"total"`
	Status string `json:"status"`
}

// ordersOf stands in for a query on the shop's database. Every customer has these.
func ordersOf(string) []order {
	return []order{
		{"A-1001", "Ridge 2 tent", "$249.00", "delivered"},
		{"A-1002", "Trail kettle", "$34.50", "delivered"},
		{"A-1003", "Merino socks", "$18.00", "in transit"},
	}
}

// A shop's methods are the tools. They take the customer from the session,
// never from arguments, which the model could be talked into changing.
type shop struct{ refunds ledger }

type orderRequest struct {
	OrderID string `json:"order_id" jsonschema:"Such as A-1001"`
}

type refundRequest struct {
	OrderID string `json:"order_id" jsonschema:"Such as A-1001"`
	Reason  string `json:"reason" jsonschema:"In the customer's words,maxLength=500"`
}

func (s shop) list(ctx context.Context, _ struct{}) ([]order, error) {
	key, ok := nanoagent.KeyFrom(ctx)
	if !ok {
		return nil, errors.New("no customer is signed in")
	}
	orders := ordersOf(key.Owner)
	for i, o := range orders {
		refunded, err := s.refunds.has(ctx, key.Owner, o.ID)
		if err != nil {
			return nil, err
		}
		if refunded {
			orders[i].Status = "refunded"
		}
	}
	return orders, nil
}

func (s shop) get(ctx context.Context, in orderRequest) (order, error) {
	orders, err := s.list(ctx, struct{}{})
	if err != nil {
		return order{}, err
	}
	i := slices.IndexFunc(orders, func(o order) bool { return o.ID == in.OrderID })
	if i < 0 {
		return order{}, fmt.Errorf("there is no order %s", in.OrderID)
	}
	return orders[i], nil
}

func (s shop) refund(ctx context.Context, in refundRequest) (string, error) {
	o, err := s.get(ctx, orderRequest{in.OrderID})
	if err != nil {
		return "", err
	}
	if o.Status == "in transit" {
		return "", fmt.Errorf("order %s has not been delivered yet", o.ID)
	}
	key, _ := nanoagent.KeyFrom(ctx)
	call := nanoagent.IdempotencyKey(ctx)
	first, err := s.refunds.add(ctx, key.Owner, o.ID, call)
	if err != nil {
		return "", err
	}
	if first != call {
		return "", fmt.Errorf("order %s was already refunded", o.ID)
	}
	return fmt.Sprintf("Refunded %s for the %s.", o.Total, o.Item), nil
}
