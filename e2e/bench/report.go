package main

import (
	"fmt"
	"slices"
)

// A unit is how a row states throughput.
type unit struct {
	name       string
	perRequest func(bodySize int) float64
	// download is set where the large body is the answer.
	download bool
}

var (
	requests  = unit{"req/s", func(int) float64 { return 1 }, false}
	megabytes = unit{"MB/s", func(bodySize int) float64 { return float64(bodySize) / 1e6 }, false}
	downloads = unit{"MB/s", func(int) float64 { return downloadSize / 1e6 }, true}
)

func report(r row, sides []*side, footnotes []string) {
	fmt.Printf("\n%-24s %8s %15s %8s %8s %6s %8s %8s %10s\n", r.name, r.unit.name, "range", "p50 ms", "p99 ms", "ratio", "CPU us", "peak MB", "delivered")
	throughput := func(r round) float64 { return r.perSecond }
	scale, baseline := r.unit.perRequest(r.bodySize), median(sides[0].sorted(throughput))
	for _, s := range sides {
		rates := s.sorted(throughput)
		fmt.Printf("  %-22s %8.0f %15s %8.3f %8.3f %6.2f %8.0f %8d %10d\n",
			s.name, scale*median(rates), fmt.Sprintf("%.0f-%.0f", scale*rates[0], scale*rates[len(rates)-1]),
			median(s.sorted(func(r round) float64 { return 1000 * r.p50.Seconds() })),
			median(s.sorted(func(r round) float64 { return 1000 * r.p99.Seconds() })),
			median(rates)/baseline,
			median(s.sorted(func(r round) float64 { return float64(r.cpu.Microseconds()) / float64(r.answered) })),
			s.peak/1e6, s.delivered)
	}
	for _, line := range footnotes {
		fmt.Println("  " + line)
	}
}

// sorted returns one figure from each round.
func (s *side) sorted(figure func(round) float64) []float64 {
	var figures []float64
	for _, r := range s.rounds {
		figures = append(figures, figure(r))
	}
	slices.Sort(figures)
	return figures
}

func median(sorted []float64) float64 { return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2 }
