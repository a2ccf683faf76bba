package idempotent_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/memstore"
)

func ExampleIsFinal() {
	verdict := func(err error) string {
		switch {
		case err == nil:
			return "acknowledge"
		case idempotent.IsFinal(err), errors.Is(err, idempotent.ErrOutcomeUnknown):
			return "set aside for a person"
		default:
			return "redeliver"
		}
	}
	fmt.Println(verdict(idempotent.ErrKeyReused))
	fmt.Println(verdict(idempotent.ErrInProgress))
	// Output:
	// set aside for a person
	// redeliver
}

// On a bare context a step just runs, so a method can be tested with no wrapper.
func ExampleStep() {
	receipt, err := idempotent.Step(context.Background(), "charge", func(ctx context.Context) (string, error) {
		return fmt.Sprintf("charged under a key of %d characters", len(idempotent.DownstreamKey(ctx, "charge"))), nil
	})
	fmt.Println(receipt, err)
	// Output: charged under a key of 36 characters <nil>
}

func ExampleProblem() {
	errDeclined := &idempotent.Problem{Status: 402, Code: "card-declined", Detail: "The card has expired."}

	// A method returns it, wrapped or not. Retries then get the same answer.
	err := fmt.Errorf("charging: %w", errDeclined)
	fmt.Println(errors.Is(err, errDeclined), idempotent.IsFinal(err))
	// Output: true true
}

func ExampleProblem_extensions() {
	declined := &idempotent.Problem{Status: 402, Code: "declined", Extensions: map[string]any{"reason": "insufficient-funds"}}
	body, _ := json.Marshal(declined)
	fmt.Println(string(body))
	// Output: {"title":"","status":402,"code":"declined","reason":"insufficient-funds"}
}

func ExampleRetryable() {
	charge := func(reachable bool) error {
		if !reachable {
			// Nothing was sent, so the client's retry may run the method again.
			return idempotent.Retryable(errors.New("the provider refused the connection"))
		}
		return nil
	}
	fmt.Println(idempotent.IsFinal(charge(false)))
	// Output: false
}

func ExampleTxFrom() {
	insert := func(ctx context.Context) error {
		tx, ok := idempotent.TxFrom[*sql.Tx](ctx)
		if !ok {
			return errors.New("not in a method with tx=sql")
		}
		_, err := tx.ExecContext(ctx, "INSERT INTO orders DEFAULT VALUES")
		return err
	}
	fmt.Println(insert(context.Background()))
	// Output: not in a method with tx=sql
}

func ExampleSettle() {
	id := idempotent.ID{Scope: idempotent.EncodeScope("", "acme"), Key: "pay-1"}
	err := idempotent.Settle(context.Background(), memstore.New(), id, idempotent.Settlement[idempotent.NoResult]{
		State:  idempotent.StateCompleted,
		Reason: "the provider has the charge",
	})
	fmt.Println(errors.Is(err, idempotent.ErrNotUnknown)) // this store has no such record
	// Output: true
}

func ExampleEncodeScope() {
	fmt.Println(idempotent.EncodeScope("billing", "acme", "42"))
	// Output: billing/acme,42
}
