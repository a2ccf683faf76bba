package gen

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"github.com/idemgen/idemgen/internal/contract"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/internal/answer"
	"github.com/idemgen/idemgen/runtime/internal/machine"
	"github.com/idemgen/idemgen/runtime/internal/problem"
	"github.com/idemgen/idemgen/runtime/internal/tracelink"
)

const settleAdvice = "the outcome is unknown, and retries are refused until it is settled: " +
	"find the record with 'idemctl list', check whether its effect happened, and run 'idemctl settle' or call idempotent.Settle. " +
	"To avoid this, return idempotent.Retryable where nothing has happened yet, or give effects a DownstreamKey and use unknown=resume, unknown=rerun or reconcile="

// observe tells the observer that c starts, and returns the function for its end.
func (c *call[R, T]) observe(ctx context.Context) (context.Context, func(*answer.Answer)) {
	if c.method.encode != nil {
		ctx = tracelink.With(ctx, &c.trace)
	}
	ctx, done := c.method.wrapper.config.Observe(ctx, c.method.op.Name)
	if c.method.encode != nil {
		ctx = tracelink.With(ctx, nil) // it is not a nested call's
	}
	start := time.Now()
	return ctx, func(a *answer.Answer) {
		e := idempotent.Event{Outcome: c.outcome(a), Duration: time.Since(start), TxUnused: c.reply.TxUnused}
		if a.Problem != nil {
			e.Code = a.Problem.Code
		}
		if c.admitted && c.id.Key != "" {
			e.KeyDigest = idempotent.KeyDigest(c.id.Key)
		}
		done(e)
	}
}

var outcomes = map[*contract.Refusal]idempotent.Outcome{
	contract.KeyReused: idempotent.OutcomeMismatch, contract.OtherOperation: idempotent.OutcomeMismatch,
	contract.InProgress: idempotent.OutcomeInProgress, contract.Internal: idempotent.OutcomeError,
	contract.OutcomeUnknown: idempotent.OutcomeUnknown, contract.Unavailable: idempotent.OutcomeUnavailable,
}

func (c *call[R, T]) outcome(a *answer.Answer) idempotent.Outcome {
	switch {
	case !c.admitted:
		return idempotent.OutcomeRejected
	case c.reply.Outrun:
		return idempotent.OutcomeUniqueConflict
	case a.Replayed:
		return idempotent.OutcomeReplayed
	case c.reply.Stored != nil: // and it could not be read or rebuilt
		return idempotent.OutcomeUnavailable
	case a.Accepted:
		return idempotent.OutcomeAccepted
	case c.reply.Held && c.reply.Refusal != contract.OutcomeUnknown:
		return idempotent.OutcomeHeld
	case c.reply.Refusal != nil:
		return outcomes[c.reply.Refusal]
	case c.ownEnd == machine.Failed:
		return idempotent.OutcomeFailed
	case c.ownEnd == machine.Completed && a.Problem == nil:
		return idempotent.OutcomeExecuted
	}
	return idempotent.OutcomeError
}

// log reports the answers whose cause the client is not told.
func (c *call[R, T]) log(ctx context.Context, p *problem.Problem) {
	if c.own.Flaw != nil {
		c.method.wrapper.engine.Log(ctx, slog.LevelError, "a part of the method's answer could not be used", c.method.op.Name, c.id.Key, c.own.Flaw)
	}
	level, message := slog.LevelError, "the call failed"
	switch {
	case p.Unwrap() == nil || p.Status < http.StatusInternalServerError:
		return
	case p.Code == contract.OutcomeUnknown.Code:
		message = settleAdvice
	case p.Code == contract.Unavailable.Code:
		level, message = slog.LevelWarn, "the call could not be finished and may be retried"
	}
	c.method.wrapper.engine.Log(ctx, level, message, c.method.op.Name, c.id.Key, p.Unwrap())
}
