package batches

import (
	"context"
	"encoding/json"
	"fmt"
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

const patience = 30 * time.Second

var deposits = []string{
	`{"id":"1","account":"a","amount":5}`, `{"id":"2","account":"nobody","amount":5}`,
	`{"id":"1","account":"a","amount":5}`, `{"id":"3","account":"a","amount":2}`,
}

func setUp(t *testing.T) (try.Database, *IdempotentLedger) {
	db := try.Open(t, "CREATE TABLE accounts (name text, balance bigint); INSERT INTO accounts VALUES ('a', 0)")
	api, err := NewIdempotentLedger(&Ledger{}, pgstore.New(db.Pool), LedgerScopes{})
	try.Must(t, err)
	try.ShutDown(t, api)
	return db, api
}

func stream(t *testing.T, events []string) jetstream.Consumer {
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
	stream, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "deposits"})
	try.Must(t, err)
	for _, event := range events {
		_, err := js.Publish(t.Context(), "deposits", []byte(event))
		try.Must(t, err)
	}
	source, err := stream.CreateConsumer(t.Context(), jetstream.ConsumerConfig{Durable: "ledger"})
	try.Must(t, err)
	return source
}

func TestConsumerSettlesEachMessage(t *testing.T) {
	db, api := setUp(t)
	dead := 0
	c := Consumer{api, stream(t, append([]string{"{"}, deposits...)), func(_ context.Context, msg jetstream.Msg, _ error) error {
		dead++
		return msg.Term()
	}}
	testserver.Eventually(t, "every message to be settled", func() bool {
		try.Must(t, c.Poll(t.Context()))
		info, err := c.source.Info(t.Context())
		return err == nil && info.NumAckPending == 0 && info.NumPending == 0
	})
	if db.Want("SELECT balance FROM accounts", "(7)"); dead != 2 {
		t.Errorf("%d dead letters", dead)
	}
}

func TestNoMessageOvertakesOneThatFailed(t *testing.T) {
	db, api := setUp(t)
	// The sequence is not rolled back, so the first deposit fails in the shared transaction and alone, and then no more.
	db.Exec(`CREATE SEQUENCE tries; CREATE TABLE balances (n serial, balance bigint);
		CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			IF nextval('tries') <= 2 THEN RAISE 'outage'; END IF;
			INSERT INTO balances (balance) VALUES (NEW.balance); RETURN NEW;
		END $$;
		CREATE TRIGGER note BEFORE UPDATE ON accounts FOR EACH ROW EXECUTE FUNCTION note()`)
	c := Consumer{api: api, source: stream(t, []string{deposits[0], `{"id":"9","account":"a","amount":-5}`})}
	testserver.Eventually(t, "every message to be settled", func() bool {
		try.Must(t, c.Poll(t.Context()))
		info, err := c.source.Info(t.Context())
		return err == nil && info.NumAckPending == 0 && info.NumPending == 0
	})
	db.Want("SELECT string_agg(balance::text, '-' ORDER BY n) FROM balances", "(5-0)")
}

func TestBulkRequestCanBeSentAgain(t *testing.T) {
	db, api := setUp(t)
	caller := try.Serve(t, BulkHandler(api))
	send := func(want string) {
		t.Helper()
		var outcomes []Outcome
		try.Must(t, json.Unmarshal([]byte(caller.Want("POST /", "["+strings.Join(deposits, ",")+"]", "200").Body), &outcomes))
		got := ""
		for _, o := range outcomes {
			if got += fmt.Sprint(" ", o.Balance); o.Problem != nil {
				got += ":" + o.Problem.Code
			}
			got += map[bool]string{true: ":again"}[o.Replayed] + map[bool]string{true: ":retry"}[o.Retry]
		}
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	db.Exec("ALTER TABLE accounts ADD CONSTRAINT outage CHECK (balance < 6)")
	send(" 5 0:no-account 5:again 0:internal:retry")
	db.Exec("ALTER TABLE accounts DROP CONSTRAINT outage")
	send(" 5:again 0:no-account:again 5:again 7")
	db.Want("SELECT balance FROM accounts", "(7)")
	caller.Want("POST /", "{", "400")
}
