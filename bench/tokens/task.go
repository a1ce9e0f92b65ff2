package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
)

const (
	instructions = "You are an operations assistant. Use the tools to look into the matter, and act on what you find."
	userPrompt   = "Customers complain of late orders and double charges. Find out why, tell the people concerned, and report " +
		"the trace of request REQ-7731, the reference of payment PAY-7731 and the tracking code of shipment SHP-7731."

	shortResultBytes = 1000
	longResultBytes  = 1_000_000
)

// A task is 29 calls of 12 different tools, and then the answer.
type task struct {
	tools []toolSpec
	steps []step
}

type step struct {
	tool   string
	query  string // the words by which the model searches for the tool
	args   json.RawMessage
	result string
	fact   *fact // set for a long result
}

// A fact is one value on one line of a long result.
type fact struct {
	key     string         // what the user's message says of the line
	pattern *regexp.Regexp // how the model recognizes the value once it sees the line
	value   string         // for checking the answer; the model never reads it
}

// A longResult has a record on each line, since eino's tools can only read and search by line.
type longResult struct {
	prefix                     string // of each record's id
	header, record, separator  string
	footer                     string
	percentBeforeTheWantedLine int
}

var longResults = map[string]longResult{
	"ops_export_logs":            {"REQ", "", `2026-03-03T10:15:00Z INFO checkout request=%s path=/orders/%d status=200 took=%dms trace=%s`, "\n", "\n", 25},
	"billing_export_payments":    {"PAY", "id,order,amount,currency,method,status,reference\n", `%s,%d,%d.00,EUR,card,captured,%s`, "\n", "\n", 50},
	"warehouse_export_shipments": {"SHP", "[\n", `{"id":%q,"order":%d,"grams":%d,"carrier":"Northern Post","status":"delivered","tracking":%q}`, ",\n", "\n]", 75},
}

var queries = map[string]string{
	"support_list_tickets":       "list support tickets",
	"support_get_ticket":         "get a support ticket",
	"shop_get_order":             "get an order from the store",
	"ops_export_logs":            "export production logs",
	"crm_get_contact":            "get a customer contact",
	"billing_get_invoice":        "get an invoice",
	"billing_export_payments":    "export payments",
	"billing_create_refund":      "create a refund",
	"support_update_ticket":      "update a support ticket",
	"warehouse_export_shipments": "export shipments",
	"code_create_issue":          "create an issue for the engineers",
	"chat_create_message":        "create a chat message",
}

// The long results come at steps 5, 15 and 25.
var script = strings.Fields(`
	support_list_tickets support_get_ticket support_get_ticket shop_get_order ops_export_logs
	shop_get_order crm_get_contact support_get_ticket shop_get_order crm_get_contact
	billing_get_invoice billing_get_invoice support_list_tickets support_get_ticket billing_export_payments
	billing_get_invoice billing_create_refund support_update_ticket billing_create_refund support_update_ticket
	support_get_ticket shop_get_order crm_get_contact shop_get_order warehouse_export_shipments
	support_update_ticket code_create_issue chat_create_message chat_create_message`)

func newTask() *task {
	t := &task{tools: catalog()}
	random := rand.New(rand.NewPCG(1, 2))
	for i, tool := range script {
		s := step{tool: tool, query: queries[tool], args: arguments(tool, i+1)}
		if long, ok := longResults[tool]; ok {
			s.result, s.fact = long.generate(random)
		} else {
			s.result = shortResult(random)
		}
		t.steps = append(t.steps, s)
	}
	return t
}

// arguments differ from step to step, so that each call has a result of its own.
func arguments(tool string, n int) json.RawMessage {
	switch strings.Split(tool, "_")[1] {
	case "list", "export":
		return fmt.Appendf(nil, `{"since":"2026-03-%02d"}`, n)
	case "create":
		return fmt.Appendf(nil, `{"title":"Late order %d","body":"The customer was charged twice, and the parcel left late."}`, 4100+n)
	case "update":
		return fmt.Appendf(nil, `{"id":"%d","status":"closed"}`, 4100+n)
	default:
		return fmt.Appendf(nil, `{"id":"%d"}`, 4100+n)
	}
}

func shortResult(random *rand.Rand) string {
	var entries []string
	for size := 0; size < shortResultBytes; size += len(entries[len(entries)-1]) {
		entries = append(entries, fmt.Sprintf(`{"id":"%d","status":"open","owner":"agent%d@example.com","changed":"2026-03-03"}`, random.IntN(1e6), random.IntN(50)))
	}
	return `{"items":[` + strings.Join(entries, ",") + `]}`
}

func (l longResult) generate(random *rand.Rand) (string, *fact) {
	f := &fact{key: l.prefix + "-7731", pattern: regexp.MustCompile(l.prefix + `-7731\b[^\n]*?(X[0-9A-F]{12})`)}
	var records []string
	for size := 0; size < longResultBytes; size += len(records[len(records)-1]) + len(l.separator) {
		id, value := fmt.Sprintf("%s-%d", l.prefix, 100_000+len(records)), fmt.Sprintf("X%012X", random.Int64N(1<<48))
		if f.value == "" && size >= longResultBytes*l.percentBeforeTheWantedLine/100 {
			id, f.value = f.key, value
		}
		records = append(records, fmt.Sprintf(l.record, id, random.IntN(1e6), random.IntN(900), value))
	}
	return l.header + strings.Join(records, l.separator) + l.footer, f
}

// call is the body of every tool.
func (t *task) call(tool, args string) (string, error) {
	for _, s := range t.steps {
		if s.tool == tool && string(s.args) == args {
			return s.result, nil
		}
	}
	return "", fmt.Errorf("the script has no call %s(%s)", tool, args)
}

// missingFacts returns the keys of the facts that an answer lacks.
func (t *task) missingFacts(answer string) []string {
	var missing []string
	for _, s := range t.steps {
		if s.fact != nil && !strings.Contains(answer, s.fact.key+": "+s.fact.value) {
			missing = append(missing, s.fact.key)
		}
	}
	return missing
}
