package middleware_test

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/idemgen/idemgen/runtime/idempotent"
)

// compressed returns a JSON request in one of gzip, zlib and flate.
func compressed(format string, level int, content string) *http.Request {
	var body bytes.Buffer
	var w io.WriteCloser
	coding := "deflate"
	switch format {
	case "gzip":
		w, _ = gzip.NewWriterLevel(&body, level)
		coding = format
	case "zlib":
		w, _ = zlib.NewWriterLevel(&body, level)
	default:
		w, _ = flate.NewWriter(&body, level)
	}
	_, _ = io.WriteString(w, content)
	_ = w.Close()
	return with(post(jsonType, body.String()), "Content-Encoding", coding)
}

func TestCompressedBodyCountsByItsContent(t *testing.T) {
	f := setUp(t, leased, global)
	h := f.protect(echo)
	sent, _ := io.ReadAll(compressed("gzip", 0, `{"a":1,"b":2}`).Body)
	if w := want(t, h, compressed("gzip", 0, `{"a":1,"b":2}`), "200"); !bytes.Equal(w.Body.Bytes(), sent) {
		t.Errorf("the handler got %q", w.Body)
	}
	for _, format := range []string{"gzip", "zlib", "flate"} {
		want(t, h, compressed(format, 9, `{"b":2, "a":1}`), "200 again")
		want(t, h, compressed(format, 9, `{"a":1,"b":3}`), "422 key-reused")
	}
	f.wantCounts(1, 1)
}

func TestLargeContentCountsToItsLastByte(t *testing.T) {
	for size, recompressed := range map[int]string{2 << 20: "200 again", 33 << 20: "422 key-reused"} {
		f := setUp(t, leased, global)
		h, content := f.protect(echo), strings.Repeat("a", size)
		want(t, h, compressed("gzip", 1, content+"1"), "200")
		want(t, h, compressed("gzip", 1, content+"1"), "200 again")
		want(t, h, compressed("gzip", 1, content+"2"), "422 key-reused")
		want(t, h, compressed("zlib", 1, content+"1"), recompressed)
		f.wantCounts(1, 1)
	}
}

func TestCompressionChangesNoDownstreamKey(t *testing.T) {
	const body = "\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\x03\xab\xae\x05\x00\x43\xbf\xa6\xa3\x02\x00\x00\x00" // {}
	echoKey := func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, idempotent.DownstreamKey(r.Context(), "charge"))
	}
	plain := want(t, setUp(t, leased, global).protect(echoKey), post(jsonType, "{}"), "200").Body.String()
	h := setUp(t, leased, global).protect(echoKey)
	if w := want(t, h, with(post(jsonType, body), "Content-Encoding", "gzip"), "200"); w.Body.String() != plain {
		t.Errorf("got %s, want %s", w.Body, plain)
	}
	want(t, h, post(jsonType, "{}"), "200 again")
}
