// Package batches applies many deposits in one call, from a stream and over HTTP.
package batches

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/idemgen/idemgen/runtime/idempotent"
)

//go:generate go tool idemgen

// A Deposit is one item.
type Deposit struct {
	ID      string `json:"id"`
	Account string `json:"account"`
	Amount  int64  `json:"amount"`
}

var errNoAccount = &idempotent.Problem{Status: http.StatusNotFound, Code: "no-account"}

// A Ledger keeps balances.
type Ledger struct{}

// Credit adds a deposit to its account, and returns the new balance.
//
//idempotent:scope=global keyfield=ID ttl=7d
func (*Ledger) Credit(ctx context.Context, tx pgx.Tx, d Deposit) (balance int64, err error) {
	err = tx.QueryRow(ctx, "UPDATE accounts SET balance = balance + $1 WHERE name = $2 RETURNING balance", d.Amount, d.Account).Scan(&balance)
	if errors.Is(err, pgx.ErrNoRows) {
		return 0, errNoAccount
	}
	return balance, err
}

// A Consumer feeds messages to the ledger.
type Consumer struct {
	api        *IdempotentLedger
	source     jetstream.Consumer
	deadLetter func(context.Context, jetstream.Msg, error) error
}

// Poll settles the messages of one fetch.
func (c *Consumer) Poll(ctx context.Context) error {
	fetched, err := c.source.Fetch(500, jetstream.FetchMaxWait(time.Second))
	if err != nil {
		return err
	}
	var msgs []jetstream.Msg
	var deposits []Deposit
	for msg := range fetched.Messages() {
		var d Deposit
		if bad := json.Unmarshal(msg.Data(), &d); bad != nil {
			err = errors.Join(err, c.deadLetter(ctx, msg, bad))
			continue
		}
		msgs, deposits = append(msgs, msg), append(deposits, d)
	}
	return errors.Join(err, fetched.Error(), c.apply(ctx, msgs, deposits))
}

func (c *Consumer) apply(ctx context.Context, msgs []jetstream.Msg, deposits []Deposit) (err error) {
	for len(msgs) > 0 && ctx.Err() == nil {
		for _, result := range c.api.CreditBatch(idempotent.InOrder(ctx), deposits) {
			if result.Err != nil && !idempotent.IsFinal(result.Err) {
				slog.WarnContext(ctx, "a deposit will be tried again", "error", result.Err)
				time.Sleep(time.Second)
				break
			}
			if result.Err == nil {
				err = errors.Join(err, msgs[0].Ack())
			} else {
				err = errors.Join(err, c.deadLetter(ctx, msgs[0], result.Err))
			}
			msgs, deposits = msgs[1:], deposits[1:]
		}
	}
	return errors.Join(err, ctx.Err())
}

// An Outcome is the endpoint's answer for one deposit.
type Outcome struct {
	Balance  int64               `json:"balance"`
	Replayed bool                `json:"replayed,omitempty"`
	Problem  *idempotent.Problem `json:"problem,omitempty"`
	Retry    bool                `json:"retry,omitempty"`
}

// BulkHandler takes a list of deposits, and answers with a list of outcomes.
func BulkHandler(api *IdempotentLedger) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var deposits []Deposit
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<20)).Decode(&deposits); err != nil {
			http.Error(w, "send a JSON list of deposits, of at most 1 MB", http.StatusBadRequest)
			return
		}
		outcomes := make([]Outcome, len(deposits))
		for i, result := range api.CreditBatch(r.Context(), deposits) {
			problem, failed := errors.AsType[*idempotent.Problem](result.Err)
			outcomes[i] = Outcome{result.Value, result.Replayed, problem, failed && !idempotent.IsFinal(problem)}
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(outcomes) // a client that has left sends the list again
	}
}
