package main

import (
	"encoding/json"
	"fmt"
	"strings"
)

// A toolSpec is a tool in a form that every library can take.
type toolSpec struct {
	name, description string
	schema            objectSchema
}

type objectSchema struct {
	Type       string              `json:"type"`
	Properties map[string]property `json:"properties"`
	Required   []string            `json:"required"`
}

type property struct {
	Type        string    `json:"type"`
	Description string    `json:"description,omitempty"`
	Enum        []string  `json:"enum,omitempty"`
	Items       *property `json:"items,omitempty"`
}

// A service keeps five kinds of record, and has an operation of each kind for each of them.
type service struct {
	name, about string
	records     [5]string
}

var services = []service{
	{"billing", "the billing system, which charges customers and tracks what they owe", [5]string{"invoice", "payment", "refund", "subscription", "coupon"}},
	{"crm", "the sales team's database of customers and prospects", [5]string{"contact", "account", "deal", "lead", "note"}},
	{"support", "the help desk, where agents answer customers' questions", [5]string{"ticket", "comment", "macro", "survey", "article"}},
	{"warehouse", "the warehouse system, which tracks stock and deliveries", [5]string{"shipment", "pallet", "supplier", "return", "carrier"}},
	{"shop", "the online store and its catalogue", [5]string{"order", "product", "cart", "review", "discount"}},
	{"code", "the source code host that the engineers use", [5]string{"issue", "commit", "release", "label", "milestone"}},
	{"ops", "the monitoring service for production systems", [5]string{"log", "alert", "incident", "dashboard", "deployment"}},
	{"chat", "the company's messaging workspace", [5]string{"message", "channel", "reminder", "bookmark", "poll"}},
	{"people", "the human resources system", [5]string{"employee", "absence", "candidate", "payslip", "team"}},
	{"office", "the shared calendars and drives", [5]string{"event", "room", "document", "folder", "task"}},
}

// catalog returns 300 tools: six operations on each kind of record.
func catalog() []toolSpec {
	var specs []toolSpec
	for _, s := range services {
		for _, record := range s.records {
			specs = append(specs, s.operations(record)...)
		}
	}
	return specs
}

func (s service) operations(record string) []toolSpec {
	fill := strings.NewReplacer("RECORD", record, "SERVICE", s.about).Replace
	text := func(description string, enum ...string) property {
		return property{Type: "string", Description: fill(description), Enum: enum}
	}
	list := func(description string) property {
		return property{Type: "array", Description: fill(description), Items: &property{Type: "string"}}
	}
	operation := func(name, description, required string, properties map[string]property) toolSpec {
		return toolSpec{s.name + "_" + fill(name), fill(description), objectSchema{"object", properties, []string{required}}}
	}
	var (
		id     = text("The identifier of the RECORD, as other tools return it.")
		title  = text("A short title that people will see in lists.")
		body   = text("The full text of the RECORD. Markdown is allowed.")
		since  = text("Include only RECORDs changed on or after this date, as YYYY-MM-DD.")
		status = text("The state of the RECORD.", "open", "pending", "closed")
		fields = list("The fields to include. Leave it out for all of them.")
		limit  = property{Type: "integer", Description: fill("The most RECORDs to return, from 1 to 100. The default is 20.")}
	)
	return []toolSpec{
		operation("get_RECORD", "Get one RECORD by its identifier from SERVICE. Returns its fields, its owner and when it last changed.",
			"id", map[string]property{"id": id, "fields": fields}),
		operation("list_RECORDs", "List the RECORDs in SERVICE, newest first. Returns one page, and a cursor if there are more.",
			"since", map[string]property{"since": since, "status": status, "limit": limit, "cursor": text("The cursor that the previous page returned.")}),
		operation("create_RECORD", "Create a new RECORD in SERVICE. Returns it with its new identifier, and notifies its owner.",
			"title", map[string]property{"title": title, "body": body, "owner": text("The email address of whoever is responsible."), "tags": list("Tags to attach to the RECORD.")}),
		operation("update_RECORD", "Update an existing RECORD in SERVICE. Fields that are left out keep their values.",
			"id", map[string]property{"id": id, "title": title, "body": body, "status": status}),
		operation("delete_RECORD", "Delete one RECORD from SERVICE. An administrator can restore it for 30 days.",
			"id", map[string]property{"id": id, "reason": text("Why it is being deleted, for the audit trail.")}),
		operation("export_RECORDs", "Export all RECORDs of a period from SERVICE, in one piece. The output can be very large.",
			"since", map[string]property{"since": since, "until": text("The last date to include, as YYYY-MM-DD. The default is today."), "fields": fields}),
	}
}

// toJSON encodes one of this program's own values, which cannot fail.
func toJSON(v any) json.RawMessage {
	data, err := json.Marshal(v)
	if err != nil {
		panic(fmt.Sprintf("encoding %T: %v", v, err))
	}
	return data
}
