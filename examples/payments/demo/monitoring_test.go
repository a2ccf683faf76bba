package main

import (
	"context"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/idemgen/idemgen/internal/testserver"
)

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(data), "\r\n", "\n")
}

// awaitMetric returns the first scrape that has a line matching pattern.
func (d *demo) awaitMetric(t *testing.T, pattern string) (scrape string) {
	t.Helper()
	testserver.Eventually(t, pattern, func() bool {
		res, err := http.Get(d.service.url + "/metrics")
		if err != nil {
			t.Fatal(err)
		}
		defer res.Body.Close()
		body, _ := io.ReadAll(res.Body)
		scrape = string(body)
		return regexp.MustCompile("(?m)^" + pattern + "$").MatchString(scrape)
	})
	return scrape
}

const unknownGauge = `idempotent_records_unknown\{operation="billing.pay".*\} `

var (
	selector = regexp.MustCompile(`(idempotent_\w+)(\{[^}]*\})?`)
	matcher  = regexp.MustCompile(`(\w+)=~?"([^"]*)"`)
)

func TestAlertsAndDashboardNameOnlyExportedSeries(t *testing.T) {
	var scrape string
	err := run(io.Discard, testserver.Postgres(t), (*demo).crash, hold(t), func(d *demo, ctx context.Context) error {
		d.awaitMetric(t, unknownGauge+"1")
		err := d.retry(ctx)
		scrape = d.awaitMetric(t, unknownGauge+"0")
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range []string{"../monitoring/alerts.yml", "../monitoring/dashboard.json"} {
		selectors := selector.FindAllStringSubmatch(strings.ReplaceAll(read(t, file), `\"`, `"`), -1)
		if len(selectors) < 5 {
			t.Errorf("%s names only %v", file, selectors)
		}
		for _, s := range selectors {
			for _, label := range labelsOf(s[2]) {
				exported := func(line string) bool { return strings.HasPrefix(line, s[1]+"{") && strings.Contains(line, label) }
				if !slices.ContainsFunc(strings.Split(scrape, "\n"), exported) {
					t.Errorf("%s names %s with %s, which is not exported", file, s[1], label)
				}
			}
		}
	}
}

// labelsOf spells out each label value that a selector can match. The empty one
// stands for the bare name.
func labelsOf(matchers string) []string {
	labels := []string{""}
	for _, m := range matcher.FindAllStringSubmatch(strings.ReplaceAll(matchers, "$operation", "billing.pay"), -1) {
		for value := range strings.SplitSeq(m[2], "|") {
			labels = append(labels, m[1]+`="`+value+`"`)
		}
	}
	return labels
}
