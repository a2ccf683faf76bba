package clients

import (
	"io"
	"net/http"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stripe/stripe-go/v85"

	"github.com/idemgen/idemgen/e2e/howto/internal/auth"
	"github.com/idemgen/idemgen/e2e/howto/internal/try"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/client"
	"github.com/idemgen/idemgen/runtime/pgstore"
)

func TestMain(m *testing.M) { testserver.Main(m) }

const payment, firstResult = `{"amount":500}`, `{"id":"pi_1","amount":500}`

// loseFirstAnswer returns the URL of a proxy that drops the answer to the first
// POST, which the server sends only after its commit. When the test ends, there
// must have been one retry and one effect.
func loseFirstAnswer(t *testing.T) string {
	db := try.Open(t, try.Orders)
	api, err := NewIdempotentService(&Service{}, pgstore.New(db.Pool), ServiceScopes{Tenant: auth.TenantID})
	try.Must(t, err)
	try.ShutDown(t, api)
	mux := http.NewServeMux()
	api.RegisterRoutes(mux)
	var posts atomic.Int64
	server := try.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			posts.Add(1)
		}
		auth.Middleware(mux).ServeHTTP(w, r)
	}))
	proxy, url := testserver.ProxyURL(t, server.URL)
	proxy.Once("POST /", testserver.CutAfter)
	t.Cleanup(func() {
		if posts.Load() != 2 {
			t.Errorf("the server got %d requests, want 2", posts.Load())
		}
		db.Want("SELECT id, amount FROM orders", "(1,500)")
	})
	return url
}

func request(t *testing.T, method, url, body string) *http.Request {
	req, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	try.Must(t, err)
	req.Header.Set("Authorization", "Bearer acme-token")
	return req
}

// send returns the Idempotent-Replayed header and the body.
func send(t *testing.T, c *http.Client, req *http.Request) string {
	t.Helper()
	resp, err := c.Do(req)
	try.Must(t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	try.Must(t, err)
	return resp.Header.Get("Idempotent-Replayed") + " " + string(body)
}

func TestOurTransportGetsTheFirstResult(t *testing.T) {
	url := loseFirstAnswer(t)
	httpClient := &http.Client{Transport: &client.Transport{}}
	if got := send(t, httpClient, request(t, http.MethodPost, url+"/payments", payment)); got != "true "+firstResult {
		t.Errorf("got %s", got)
	}
}

func TestNetHTTPGetsTheFirstResult(t *testing.T) {
	url := loseFirstAnswer(t)
	httpClient := &http.Client{Transport: &http.Transport{MaxConnsPerHost: 1}}
	send(t, httpClient, request(t, http.MethodGet, url, "")) // net/http resends only after a used connection breaks
	req := request(t, http.MethodPost, url+"/payments", payment)
	req.Header.Set("Idempotency-Key", "k")
	if got := send(t, httpClient, req); got != "true "+firstResult {
		t.Errorf("got %s", got)
	}
}

func TestCurlGetsTheFirstResult(t *testing.T) {
	curl := testserver.Tool(t, "curl")
	url := loseFirstAnswer(t)
	out, err := exec.CommandContext(t.Context(), curl, "--disable", "--silent", "--noproxy", "*", "--retry", "3", "--retry-all-errors",
		"-H", "Authorization: Bearer acme-token", "-H", "Content-Type: application/json", "-H", "Idempotency-Key: k",
		"-d", payment, url+"/payments").CombinedOutput()
	if err != nil || string(out) != firstResult {
		t.Errorf("got %s, %v", out, err)
	}
}

func TestStripeSDKGetsTheFirstResult(t *testing.T) {
	url := loseFirstAnswer(t)
	// Every backend gets the local URL, and a transport that uses no proxy.
	sdk := stripe.NewClient("acme-token", stripe.WithBackends(stripe.NewBackendsWithConfig(&stripe.BackendConfig{
		URL:               &url,
		HTTPClient:        &http.Client{Transport: &http.Transport{}},
		EnableTelemetry:   new(false),
		MaxNetworkRetries: new(int64(2)),
		LeveledLogger:     &stripe.LeveledLogger{Level: stripe.LevelNull},
	})))
	intent, err := sdk.V1PaymentIntents.Create(t.Context(), &stripe.PaymentIntentCreateParams{Amount: new(int64(500)), Currency: new("eur")})
	try.Must(t, err)
	if intent.ID != "pi_1" || intent.Amount != 500 || intent.LastResponse.Header.Get("Idempotent-Replayed") != "true" {
		t.Errorf("got %s with %v", intent.LastResponse.RawJSON, intent.LastResponse.Header)
	}
}
