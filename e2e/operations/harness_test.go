// Package operations_test checks what generated wrappers tell an operator,
// through the real OpenTelemetry SDK.
package operations_test

import (
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/idemgen/idemgen/e2e/shop"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/otelidem"
	"github.com/idemgen/idemgen/runtime/pgstore"
)

func TestMain(m *testing.M) { testserver.Main(m) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openPostgres(t testing.TB) (*pgxpool.Pool, *pgstore.Store) {
	pool := must(pgxpool.New(t.Context(), testserver.Postgres(t)))
	t.Cleanup(pool.Close)
	store := pgstore.New(pool)
	check(t, store.Migrate(t.Context()))
	must(pool.Exec(t.Context(), shop.PostgresSchema))
	return pool, store
}

// A telemetry keeps all that is reported to its options.
type telemetry struct {
	t       *testing.T
	reader  *metric.ManualReader
	spans   *tracetest.SpanRecorder
	options []otelidem.Option
}

func newTelemetry(t *testing.T) *telemetry {
	reader, spans := metric.NewManualReader(), tracetest.NewSpanRecorder()
	return &telemetry{t, reader, spans, []otelidem.Option{
		otelidem.WithMeterProvider(metric.NewMeterProvider(metric.WithReader(reader))),
		otelidem.WithTracerProvider(trace.NewTracerProvider(trace.WithSpanProcessor(spans))),
	}}
}

func (m *telemetry) collect() (all []metricdata.Metrics) {
	var data metricdata.ResourceMetrics
	check(m.t, m.reader.Collect(m.t.Context(), &data))
	for _, scope := range data.ScopeMetrics {
		all = append(all, scope.Metrics...)
	}
	return all
}

// series returns each value that is not zero, or a histogram's count, under its
// metric's name and the values of its labels.
func (m *telemetry) series() map[string]int64 {
	values := map[string]int64{}
	for _, metric := range m.collect() {
		note := func(labels attribute.Set, n int64) {
			name := []string{metric.Name}
			for _, label := range labels.ToSlice() {
				name = append(name, label.Value.AsString())
			}
			if n != 0 {
				values[strings.Join(name, " ")] = n
			}
		}
		var points []metricdata.DataPoint[int64]
		switch data := metric.Data.(type) {
		case metricdata.Sum[int64]:
			points = data.DataPoints
		case metricdata.Gauge[int64]:
			points = data.DataPoints
		case metricdata.Histogram[float64]:
			for _, p := range data.DataPoints {
				note(p.Attributes, int64(p.Count))
			}
		}
		for _, p := range points {
			note(p.Attributes, p.Value)
		}
	}
	return values
}
