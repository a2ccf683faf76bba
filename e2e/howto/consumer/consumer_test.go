package consumer

import (
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/idemgen/idemgen/e2e/howto/internal/try"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/pgstore"
)

func TestMain(m *testing.M) { testserver.Main(m) }

const (
	schema   = "CREATE TABLE accounts (tenant text, balance bigint); INSERT INTO accounts VALUES ('acme', 0), ('globex', 0)"
	balances = "SELECT * FROM accounts"
	deposit  = `{"event_id":"1","tenant_id":"acme","amount":5}`
	patience = 30 * time.Second
)

func startNATS(t *testing.T) jetstream.JetStream {
	s, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(), NoSigs: true})
	try.Must(t, err)
	s.Start()
	t.Cleanup(s.Shutdown)
	if !s.ReadyForConnections(patience) {
		t.Fatal("nats-server did not start")
	}
	conn, err := nats.Connect(s.ClientURL(), nats.Timeout(patience))
	try.Must(t, err)
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(patience))
	try.Must(t, err)
	return js
}

type fixture struct {
	try.Database
	*Consumer
	t              *testing.T
	deposits, dead jetstream.Consumer
}

func setUp(t *testing.T, ackWait time.Duration) fixture {
	db, js := try.Open(t, schema), startNATS(t)
	api, err := NewIdempotentLedger(&Ledger{}, pgstore.New(db.Pool), LedgerScopes{})
	try.Must(t, err)
	try.ShutDown(t, api)
	stream, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "events", Subjects: []string{"deposits", "dead.>"}})
	try.Must(t, err)
	subscribe := func(name, subject string, ackWait time.Duration) jetstream.Consumer {
		c, err := stream.CreateConsumer(t.Context(), jetstream.ConsumerConfig{Durable: name, FilterSubject: subject, AckWait: ackWait})
		try.Must(t, err)
		return c
	}
	return fixture{db, &Consumer{api, js, time.Millisecond}, t, subscribe("ledger", "deposits", ackWait), subscribe("dead", "dead.>", time.Hour)}
}

func (f fixture) publish(event string) {
	_, err := f.js.Publish(f.t.Context(), "deposits", []byte(event))
	try.Must(f.t, err)
}

// next returns a message that is being delivered for the nth time.
func (f fixture) next(from jetstream.Consumer, nth uint64) jetstream.Msg {
	f.t.Helper()
	msg, err := from.Next(jetstream.FetchMaxWait(patience))
	try.Must(f.t, err)
	meta, err := msg.Metadata()
	try.Must(f.t, err)
	if meta.NumDelivered != nth {
		f.t.Errorf("this is delivery %d, want %d", meta.NumDelivered, nth)
	}
	return msg
}

func (f fixture) wantSettled() {
	testserver.Eventually(f.t, "every message to be settled", func() bool {
		info, err := f.deposits.Info(f.t.Context())
		return err == nil && info.NumAckPending == 0 && info.NumPending == 0
	})
}

// A lostAck is a message whose consumer dies between the commit and the ack.
type lostAck struct{ jetstream.Msg }

func (lostAck) Ack() error { return nil }

func TestRedeliveryAfterALostAckCreditsOnce(t *testing.T) {
	f := setUp(t, 200*time.Millisecond)
	f.publish(deposit)
	try.Must(t, f.Handle(t.Context(), lostAck{f.next(f.deposits, 1)}))
	f.Want(balances, "(acme,5) (globex,0)")
	try.Must(t, f.Handle(t.Context(), f.next(f.deposits, 2)))
	f.wantSettled()
	f.Want(balances, "(acme,5) (globex,0)")
}

func TestEventIDsBelongToTheirTenant(t *testing.T) {
	f := setUp(t, time.Hour)
	for _, event := range []string{deposit, `{"event_id":"1","tenant_id":"globex","amount":7}`, deposit} {
		f.publish(event)
		try.Must(t, f.Handle(t.Context(), f.next(f.deposits, 1)))
	}
	f.wantSettled()
	f.Want(balances, "(acme,5) (globex,7)")
}

func TestPassingFailureIsDeliveredAgain(t *testing.T) {
	f := setUp(t, time.Hour)
	f.publish(deposit)
	f.Exec("ALTER TABLE accounts ADD CONSTRAINT outage CHECK (false) NOT VALID")
	if err := f.Handle(t.Context(), f.next(f.deposits, 1)); err == nil {
		t.Error("the outage went unreported")
	}
	f.Exec("ALTER TABLE accounts DROP CONSTRAINT outage")
	try.Must(t, f.Handle(t.Context(), f.next(f.deposits, 2)))
	f.wantSettled()
	f.Want(balances, "(acme,5) (globex,0)")
}

func TestFinalFailuresAreDeadLettered(t *testing.T) {
	f := setUp(t, time.Hour)
	f.publish(deposit)
	try.Must(t, f.Handle(t.Context(), f.next(f.deposits, 1)))
	for event, reason := range map[string]string{
		`{"event_id":"1","tenant_id":"acme","amount":6}`:    "key-reused",
		`{"event_id":"2","tenant_id":"initech","amount":5}`: "no-account",
		`{"tenant_id":"acme","amount":5}`:                   "key-missing",
		`{"event_id":"3","amount":5}`:                       "no value for scope tenant",
		`{"event_id":`:                                      "unexpected end",
	} {
		f.publish(event)
		try.Must(t, f.Handle(t.Context(), f.next(f.deposits, 1)))
		if dead := f.next(f.dead, 1); string(dead.Data()) != event || !strings.Contains(dead.Headers().Get("Reason"), reason) {
			t.Errorf("%s was set aside as %s, %v", event, dead.Data(), dead.Headers())
		}
	}
	f.wantSettled()
	f.Want(balances, "(acme,5) (globex,0)")
}
