package httpapi

import (
	"log/slog"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/cubbymq/cubby/internal/fault"
)

// unrouted is the route label of a request that reached none. Labels come from
// the route table and never from a request, so their number is bounded.
const unrouted = "none"

type metrics struct {
	requests, refusals *prometheus.CounterVec
	registry           *prometheus.Registry
}

func newMetrics(a *api) *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	add := promauto.With(registry)
	add.NewGauge(prometheus.GaugeOpts{
		Name: "cubby_build_info", Help: "Always 1; its label is the version.",
		ConstLabels: prometheus.Labels{"version": a.version},
	}).Set(1)
	add.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "cubby_http_event_streams", Help: "Event streams open now.",
	}, func() float64 { return float64(a.streams.Load()) })
	add.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "cubby_http_request_memory_bytes", Help: "Memory held by request bodies now.",
	}, func() float64 { return float64(a.sendMemory.used.Load() + a.otherMemory.used.Load()) })
	add.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "cubby_disk_full", Help: "1 while sends are refused for lack of space in the data folder.",
	}, func() float64 { return oneIf(fault.CodeOf(a.broker.CheckSpace()) == fault.DiskFull) })

	return &metrics{
		requests: add.NewCounterVec(prometheus.CounterOpts{
			Name: "cubby_http_requests_total", Help: "Finished HTTP requests. Status 499 means that the client left first.",
		}, []string{"route", "status"}),
		refusals: add.NewCounterVec(prometheus.CounterOpts{
			Name: "cubby_http_refusals_total", Help: "Refused HTTP requests, and refused messages of batches.",
		}, []string{"code"}),
		registry: registry,
	}
}

func (m *metrics) countRequest(route string, status int) {
	m.requests.WithLabelValues(route, strconv.Itoa(status)).Inc()
}

func (m *metrics) countRefusal(code fault.Code) {
	m.refusals.WithLabelValues(string(code)).Inc()
}

func (m *metrics) serve(c *call) error {
	if err := c.api.broker.CheckMonitor(c.ctx); err != nil {
		return err
	}
	ofBroker := prometheus.NewRegistry()
	ofBroker.MustRegister(figures{c.ctx, c.api.broker, c.api.logger})
	c.setWriteDeadline(time.Now().Add(reportTimeout + c.api.limits.writeTimeout))
	promhttp.HandlerFor(prometheus.Gatherers{m.registry, ofBroker}, promhttp.HandlerOpts{
		ErrorHandling: promhttp.ContinueOnError,
		ErrorLog:      slog.NewLogLogger(c.api.logger.Handler(), slog.LevelWarn),
	}).ServeHTTP(c.w, c.r)
	return nil
}
