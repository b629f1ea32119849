package main

import (
	"fmt"
	"slices"
	"strings"
)

// chart draws a panel of bars for each scenario in which systems were compared.
// Each panel has its own linear scale from zero.
func (r *results) chart() string {
	const (
		columns, margin      = 2, 20
		panelWidth, rowPitch = 400, 20
		labelWidth, barWidth = 90, 220
	)
	panels := slices.DeleteFunc(r.byScenario(), func(figures []figure) bool { return len(figures) < 2 })
	var body strings.Builder
	top := margin
	for row := range slices.Chunk(panels, columns) {
		tallest := 0
		for column, figures := range row {
			left, better, largest := margin+column*panelWidth, "lower", 1e-9
			if figures[0].Unit == "msg/s" {
				better = "higher"
			}
			fmt.Fprintf(&body, `<text x="%d" y="%d"><tspan font-weight="bold">%s</tspan><tspan dx="8" fill="#59636e">%s, %s is better</tspan></text>`+"\n",
				left, top+12, figures[0].Scenario, figures[0].Unit, better)
			for _, f := range figures {
				largest = max(largest, f.Value)
			}
			for i, f := range figures {
				y, width, fill := top+(i+1)*rowPitch+2, max(1, barWidth*f.Value/largest), "#afb8c1"
				if strings.HasPrefix(f.System, "cubby") {
					fill = "#0969da"
				}
				fmt.Fprintf(&body, `<text x="%d" y="%d">%s</text><rect x="%d" y="%d" width="%.1f" height="14" fill="%s"/><text x="%.1f" y="%[2]d">%[9]s</text>`+"\n",
					left, y+12, f.System, left+labelWidth, y, width, fill, float64(left+labelWidth+6)+width, number(f.Value))
			}
			tallest = max(tallest, len(figures))
		}
		top += (tallest + 2) * rowPitch
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img" font-family="sans-serif" font-size="13" fill="#1f2328">
<title>Cubby beside other brokers</title>
<rect width="100%%" height="100%%" fill="#fff"/>
%s</svg>
`, columns*panelWidth+margin, top, &body)
}
