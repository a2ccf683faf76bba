package idempotent

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/idemgen/idemgen/runtime/internal/codec"
	"github.com/idemgen/idemgen/runtime/internal/engine"
)

// Step runs fn as one part of a leased method, and stores its result under name.
// When the method runs again for the same key, a finished step returns that
// result and fn is not called. The result passes through JSON the first time
// too. A type that could not be a method's result is an error, and fn is not called.
//
// A final error counts only once the attempt has passed every finished step.
// Before that, it leaves the key unknown.
//
// A crash between fn's effect and the checkpoint leaves the step unfinished, so
// give the effect a [DownstreamKey]. Outside a wrapped call, Step stores nothing.
//
// A success that leaves out a finished step is stored, and logged as an error. The results
// of all steps of one call share the limit of [WithMaxStoredBytes].
//
// If the store fails during a step, Step returns an ordinary error. Under unknown=hold,
// that leaves the key unknown. If all of the method's effects are in steps, you can safely
// wrap the error of a [TxStep] in [Retryable].
func Step[T any](ctx context.Context, name string, fn func(context.Context) (T, error)) (T, error) {
	return step(ctx, name, engine.Step, func(ctx context.Context, _ engine.Tx) (T, error) { return fn(ctx) })
}

// TxStep is [Step] for writes to the store's own database: fn gets a transaction
// that commits together with the checkpoint, so its writes commit exactly once.
// TX is pgx.Tx for pgstore.New, and *sql.Tx for the other SQL stores. fn must not end the
// transaction. To test without a database, wrap the method on memstore.WithTx.
//
// It uses the database's default isolation. On PostgreSQL, if that is stricter than read
// committed, keep the step shorter than a third of the lease. It gets a serialization
// failure if the lease is renewed while it runs.
func TxStep[TX, T any](ctx context.Context, name string, fn func(context.Context, TX) (T, error)) (T, error) {
	return step(ctx, name, engine.TxStep[TX], func(ctx context.Context, tx engine.Tx) (T, error) {
		handle, _ := engine.Handle[TX](tx)
		return fn(ctx, handle)
	})
}

type stepRunner = func(context.Context, string, engine.StepFunc) ([]byte, error)

func step[T any](ctx context.Context, name string, run stepRunner, fn func(context.Context, engine.Tx) (T, error)) (value T, err error) {
	call := engine.From(ctx)
	c, ran := call.Codec(), false
	if err = codec.Check(reflect.TypeFor[T]()); err == nil && call != nil {
		err = c.Supports(reflect.TypeFor[T]())
	}
	if err != nil {
		return value, engine.StepError(name, fmt.Errorf("its result cannot be stored and replayed: %w", err))
	}
	data, err := run(ctx, name, func(ctx context.Context, tx engine.Tx) (data []byte, done bool, err error) {
		if value, err = fn(ctx, tx); err != nil {
			return nil, false, err
		}
		// Outside a call, nothing could give protobuf support, so a message stays as it is.
		if data, err = c.Marshal(&value); call == nil && (errors.Is(err, codec.ErrNoProtobuf) || c.Supports(reflect.TypeFor[T]()) != nil) {
			err = nil
		} else if err == nil {
			value, err = codec.DecodeOwn[T](c, data)
		}
		if ran = true; err != nil {
			data = nil
		}
		return data, true, err
	})
	if err != nil || ran {
		return value, err
	}
	if value, err = codec.Decode[T](c, data); err != nil {
		call.StepFailed(name)
	}
	return value, engine.StepError(name, err)
}
