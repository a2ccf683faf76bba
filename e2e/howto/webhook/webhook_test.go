package webhook

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/idemgen/idemgen/e2e/howto/internal/try"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/pgstore"
)

func TestMain(m *testing.M) { testserver.Main(m) }

const post, secret, paid = "POST /webhooks/payments", "the provider's secret", `{"amount":5,"attempt":1}`

func signer(t *testing.T, secret string) *standardwebhooks.Webhook {
	s, err := standardwebhooks.NewWebhookRaw([]byte(secret))
	try.Must(t, err)
	return s
}

// setUp returns a function that makes a caller with the signature of body.
func setUp(t *testing.T) (try.Database, func(secret, id, body string, age time.Duration) try.Caller) {
	db := try.Open(t, "CREATE TABLE payments (event text, amount bigint)")
	api, err := NewIdempotentReceiver(&Receiver{signer(t, secret)}, pgstore.New(db.Pool), ReceiverScopes{})
	try.Must(t, err)
	try.ShutDown(t, api)
	mux := http.NewServeMux()
	api.RegisterRoutes(mux)
	c := try.Serve(t, mux)
	return db, func(secret, id, body string, age time.Duration) try.Caller {
		at := time.Now().Add(-age)
		signature, err := signer(t, secret).Sign(id, at, []byte(body))
		try.Must(t, err)
		return c.With("Webhook-Id", id).With("Webhook-Timestamp", fmt.Sprint(at.Unix())).With("Webhook-Signature", signature)
	}
}

func TestBadSignatureDoesNotUseUpTheEventID(t *testing.T) {
	db, signed := setUp(t)
	const refused = "401 bad-signature"
	signed("another secret", "evt_1", paid, 0).Want(post, paid, refused)
	signed(secret, "evt_1", paid, 0).Want(post, `{"amount":500}`, refused)
	signed(secret, "evt_1", paid, time.Hour).Want(post, paid, refused)
	signed(secret, "evt_1", "{", 0).Want(post, "{", "400 request-invalid")
	db.Want("SELECT count(*) FROM idempotency_records", "(0)")

	signed(secret, "evt_1", paid, 0).Want(post, paid, "204")
	signed("another secret", "evt_1", paid, 0).Want(post, paid, refused)
	db.Want("SELECT * FROM payments", "(evt_1,5)")
}

func TestRedeliveryWithAnotherBodyIsTheSameEvent(t *testing.T) {
	db, signed := setUp(t)
	const again = `{"amount":5,"attempt":2}`
	signed(secret, "evt_1", paid, time.Minute).Want(post, paid, "204")
	signed(secret, "evt_1", again, 0).Want(post, again, "204 again")
	signed(secret, "evt_2", paid, 0).Want(post, paid, "204")
	db.Want("SELECT * FROM payments", "(evt_1,5) (evt_2,5)")
}
