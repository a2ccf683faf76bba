// Package consumer applies each message of a NATS JetStream stream once.
package consumer

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/idemgen/idemgen/runtime/idempotent"
)

//go:generate go tool idemgen

// A Deposit is the event.
type Deposit struct {
	EventID  string `json:"event_id"`
	TenantID string `json:"tenant_id"`
	Amount   int64  `json:"amount"`
}

var errNoAccount = &idempotent.Problem{Status: http.StatusNotFound, Code: "no-account"}

// A Ledger keeps balances.
type Ledger struct{}

// Credit adds a deposit to its tenant's account.
//
//idempotent:scope=tenant:TenantID keyfield=EventID keyspace=ledger ttl=7d
func (*Ledger) Credit(ctx context.Context, tx pgx.Tx, d Deposit) error {
	tag, err := tx.Exec(ctx, "UPDATE accounts SET balance = balance + $1 WHERE tenant = $2", d.Amount, d.TenantID)
	if err == nil && tag.RowsAffected() == 0 {
		return errNoAccount
	}
	return err
}

// A Consumer feeds messages to the ledger.
type Consumer struct {
	api        *IdempotentLedger
	js         jetstream.JetStream
	retryAfter time.Duration
}

// Handle settles one delivery. After an error, the server will deliver it again.
func (c *Consumer) Handle(ctx context.Context, msg jetstream.Msg) error {
	var d Deposit
	if err := json.Unmarshal(msg.Data(), &d); err != nil {
		return c.deadLetter(ctx, msg, err)
	}
	switch _, err := c.api.Credit(ctx, d); {
	case err == nil: // done now, or by an earlier delivery
		return msg.Ack()
	case idempotent.IsFinal(err):
		return c.deadLetter(ctx, msg, err)
	default:
		return errors.Join(err, msg.NakWithDelay(c.retryAfter))
	}
}

func (c *Consumer) deadLetter(ctx context.Context, msg jetstream.Msg, reason error) error {
	dead := &nats.Msg{Subject: "dead." + msg.Subject(), Data: msg.Data(), Header: nats.Header{"Reason": {reason.Error()}}}
	if _, err := c.js.PublishMsg(ctx, dead); err != nil {
		return err
	}
	return msg.Term()
}
