package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nanoagent/nanoagent/bench/workload"
)

func (r row) median(client string, of func(workload.Measurement) float64) float64 {
	var values []float64
	for _, m := range r.samples[client] {
		values = append(values, of(m))
	}
	if values == nil {
		return 0
	}
	slices.Sort(values)
	return values[len(values)/2]
}

// cpu is in microseconds per unit.
func (r row) cpu(client string) float64 {
	return r.median(client, func(m workload.Measurement) float64 { return m.CPU.Seconds() * 1e6 / float64(r.Units()) })
}

func duration(micros float64) string {
	switch {
	case micros == 0:
		return ""
	case micros < 999.5:
		return fmt.Sprintf("%.3g µs", micros)
	default:
		return fmt.Sprintf("%.3g ms", micros/1000)
	}
}

func printTable(rows []row) {
	fmt.Printf("| CPU time | %s | Best peer ÷ nanoagent |\n|---|--:|--:|--:|--:|--:|\n", strings.Join(clients, " | "))
	line := func(title, last string, cell func(client string) string) {
		cells := []string{title}
		for _, client := range clients {
			cells = append(cells, cell(client))
		}
		fmt.Printf("| %s | %s |\n", strings.Join(cells, " | "), last)
	}
	for _, r := range rows {
		ratio := fmt.Sprintf("%.1f×", min(r.cpu("fantasy"), r.cpu("eino"))/r.cpu("nanoagent"))
		line(fmt.Sprintf("%s: %s, per %s", r.Name, r.About, r.Unit), ratio, func(c string) string { return duration(r.cpu(c)) })
		if r.AtOnce {
			line(r.Name+": wall time, peak memory", "", func(c string) string {
				return fmt.Sprintf("%.2f s, %.0f MiB",
					r.median(c, func(m workload.Measurement) float64 { return m.Wall.Seconds() }),
					r.median(c, func(m workload.Measurement) float64 { return m.PeakMiB }))
			})
		}
	}
}

// drawChart scales each workload to its slowest client.
func drawChart(rows []row) []byte {
	colours := map[string]string{"nanoagent": "#0969da", "fantasy": "#8c959f", "eino": "#8c959f", "floor": "#d0d7de"}
	var body strings.Builder
	y := 10
	for _, r := range rows {
		y += 22
		fmt.Fprintf(&body, `<text x="16" y="%d" font-weight="bold">%s: %s (CPU per %s)</text>`+"\n", y, r.Name, r.About, r.Unit)
		y += 8
		slowest := max(r.cpu("nanoagent"), r.cpu("fantasy"), r.cpu("eino"))
		for _, client := range clients {
			if cpu := r.cpu(client); cpu > 0 {
				width := 520 * cpu / slowest
				fmt.Fprintf(&body, `<text x="16" y="%d">%s</text><rect x="96" y="%d" width="%.1f" height="13" fill="%s"/><text x="%.1f" y="%[1]d">%[7]s</text>`+"\n",
					y+11, client, y, width, colours[client], 102+width, duration(cpu))
				y += 17
			}
		}
	}
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="700" height="%d" font-family="sans-serif" font-size="12" fill="#1f2328">`+
		"\n<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n%s</svg>\n", y+16, &body)
}
