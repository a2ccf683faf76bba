package engine

import (
	"context"
	"errors"

	"github.com/idemgen/idemgen/runtime/internal/machine"
	"github.com/idemgen/idemgen/runtime/internal/record"
)

var errCannotRun = errors.New("the request was accepted and is not finished, but this instance refuses to run it")

// Recall is for a request that may not run, because this version finds fault with
// it. If it may be the retry of one that was accepted, it gets that one's answer,
// or is put off. Otherwise ok is false, and the fault is the answer.
func (e *Engine) Recall(ctx context.Context, req Request, fault error) (_ Reply, ok bool) {
	c := e.newCall(ctx, req)
	if err := c.takeTurn(); err != nil {
		return Unavailable(err), true
	}
	defer c.turn.Leave()
	view, err := e.Look(outsideCall(ctx), c.op, c.ID)
	if err != nil {
		return Unavailable(err), true
	}
	hasSteps := false
	if r := view.Live(); r != nil {
		content, err := record.Peek(r)
		hasSteps = err != nil || content.HasSteps()
	}
	switch action, _ := c.Decide(view, c.op.Policy); {
	case machine.IsNew(view, action, hasSteps):
		return Reply{}, false
	case action.Claims() || action == machine.Accept:
		return Unavailable(errors.Join(errCannotRun, fault)), true
	}
	return c.Answer(view), true
}
