package operations_test

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/otelidem"
)

func TestEveryCounterEqualsTheEventsCaused(t *testing.T) {
	m := newTelemetry(t)
	s := runScript(t, idempotent.WithObserver(must(otelidem.NewObserver(m.options...))), idempotent.WithLogger(slog.New(slog.DiscardHandler)))
	want := map[string]int64{}
	for event, n := range s.caused {
		want["idempotent.calls "+event], want["idempotent.call.duration "+event] = n, n
	}
	if got := m.series(); !maps.Equal(got, want) {
		t.Errorf("metrics:\n got %v\nwant %v", got, want)
	}

	spans := map[string]int64{}
	for _, span := range m.spans.Ended() {
		attributes := attribute.NewSet(span.Attributes()...)
		value, _ := attributes.Value("idempotent.outcome")
		outcome := value.AsString()
		spans[span.Name()+" "+outcome]++
		if fault := outcome == "error" || outcome == "unknown" || outcome == "unavailable"; fault != (span.Status().Code == codes.Error) {
			t.Errorf("a span whose outcome is %s has status %v", outcome, span.Status())
		}
	}
	if !maps.Equal(spans, s.caused) {
		t.Errorf("spans:\n got %v\nwant %v", spans, s.caused)
	}
}

func TestNoKeyBodyOrSecretIsReported(t *testing.T) {
	m := newTelemetry(t)
	var log bytes.Buffer
	sealKey, hashSecret := []byte(private+"-sealing-key-0123456789ab"), []byte(private+"-hash-secret")
	s := runScript(t, idempotent.WithObserver(must(otelidem.NewObserver(m.options...))),
		idempotent.WithLogger(slog.New(slog.NewJSONHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))),
		idempotent.WithSealing(sealKey), idempotent.WithHashSecret(hashSecret))
	watch(t, s.store, m)

	var spans, rows string
	for _, span := range tracetest.SpanStubsFromReadOnlySpans(m.spans.Ended()) {
		labels := attribute.NewSet(span.Attributes...)
		spans += fmt.Sprintln(span.Name, span.Status, span.Events, labels.Encoded(attribute.DefaultEncoder()))
	}
	const stored = `SELECT string_agg(encode(coalesce(body, '') || coalesce(detail, ''), 'escape'), ' ') FROM idempotency_records`
	check(t, s.pool.QueryRow(t.Context(), stored).Scan(&rows))

	digest := idempotent.KeyDigest(keyOf(leased, "fault"))
	for _, place := range []struct{ name, text, proof string }{
		{"log", log.String(), digest},
		{"spans", spans, digest},
		{"metrics", fmt.Sprint(m.series(), m.collect()), "idempotent.records.unknown " + leased},
		{"stored answers", rows, "sealed"},
	} {
		if !strings.Contains(place.text, place.proof) {
			t.Errorf("%s: %q is missing from %s", place.name, place.proof, place.text)
		}
		for _, secret := range []string{private, hex.EncodeToString([]byte(private)), base64.StdEncoding.EncodeToString([]byte(private[:6]))} {
			if i := strings.Index(place.text, secret); i >= 0 {
				t.Errorf("%s: leaked in %.200s", place.name, place.text[max(0, i-100):])
			}
		}
	}
}
