package bench_test

import "fmt"

// A panel is the rivals' ratios at one number of callers.
type panel struct {
	callers int
	names   []string
	ratios  []float64
}

func panelOf(callers int, rivals []rival, rates [][]float64) panel {
	p := panel{callers: callers}
	for i, r := range rivals {
		p.names, p.ratios = append(p.names, r.name), append(p.ratios, median(ratiosOf(rates[i], rates[0])))
	}
	return p
}

// chart draws the panels as SVG bars.
func chart(panels []panel) []byte {
	const left, full, row = 120, 400, 24
	var body []byte
	y := 0
	for _, p := range panels {
		y += row + 6
		body = fmt.Appendf(body, `<text x="10" y="%d" font-weight="bold">First requests a second on PostgreSQL, %d at once</text>`+"\n", y, p.callers)
		for i, name := range p.names {
			y += row
			colour := "#9aa4af"
			if name == "transactional" || name == "leased" {
				colour = "#1f6feb"
			}
			width := p.ratios[i] * full
			body = fmt.Appendf(body, `<text x="%d" y="%d" text-anchor="end">%s</text><rect x="%d" y="%d" width="%.0f" height="18" fill="%s"/><text x="%.0f" y="%d">%.2f</text>`+"\n",
				left-8, y, name, left, y-14, width, colour, left+width+6, y, p.ratios[i])
		}
	}
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="570" height="%d" font-family="sans-serif" font-size="13">`+"\n"+
		`<rect width="100%%" height="100%%" fill="white"/>`+"\n%s</svg>\n", y+18, body)
}
