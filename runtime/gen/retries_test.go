package gen_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"testing"
	"testing/iotest"

	"github.com/idemgen/idemgen/runtime/idempotent"
)

func TestRetryWhoseBodyTimesOutIsNotRefusedForGood(t *testing.T) {
	h := leased(newRig(t), orderOp{}, echo).Handler()
	post(h, "/", `{"amount":1}`, keyHeader, "k")
	r, w := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", iotest.ErrReader(os.ErrDeadlineExceeded)), httptest.NewRecorder()
	r.Header.Set(keyHeader, "k")
	if h.ServeHTTP(w, r); idempotent.IsFinal(&idempotent.Problem{Status: w.Code}) {
		t.Errorf("got %d %s", w.Code, w.Body)
	}
}
