package idempotent

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"log/slog"
)

const settleAdvice = "idempotent: the outcome is unknown, and retries are refused until it is settled: " +
	"find the record with 'idemctl list', check whether its effect happened, and run 'idemctl settle' or call idempotent.Settle"

func (c *config) log() *slog.Logger {
	if c.logger != nil {
		return c.logger
	}
	return slog.Default()
}

// KeyDigest returns what log lines and spans show in place of a key, which can
// be a secret: the first 12 hexadecimal digits of its SHA-256.
func KeyDigest(key string) string {
	digest := sha256.Sum256([]byte(key))
	return hex.EncodeToString(digest[:6])
}

// report logs a fault in the call.
func (c *call) report(ctx context.Context, level slog.Level, message string, err error) {
	attrs := []slog.Attr{slog.String("operation", c.op.name)}
	if c.id.Key != "" {
		attrs = append(attrs, slog.String("key_digest", KeyDigest(c.id.Key)))
	}
	if err != nil {
		attrs = append(attrs, slog.String("error", err.Error()))
	}
	if p, ok := errors.AsType[*panicError](err); ok {
		attrs = append(attrs, slog.String("stack", p.stack))
	}
	c.op.log().LogAttrs(ctx, level, message, attrs...)
}

// reportAnswer logs the answers whose cause the client is not told.
func (c *call) reportAnswer(ctx context.Context, p *Problem) {
	switch {
	case p == nil || p.cause == nil:
	case p.Code == errOutcomeUnknown.Code:
		c.report(ctx, slog.LevelError, settleAdvice, p.cause)
	case p.Code == errUnavailable.Code:
		c.report(ctx, slog.LevelWarn, "idempotent: the call could not be finished and may be retried", p.cause)
	case p.Status >= 500:
		c.report(ctx, slog.LevelError, "idempotent: the call failed", p.cause)
	}
}
