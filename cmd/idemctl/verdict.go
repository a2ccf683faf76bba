package main

import (
	"context"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/idemgen/idemgen/runtime/admin"
	"github.com/idemgen/idemgen/runtime/idempotent"
)

const sealingVariable = "IDEMPOTENT_SEALING_KEYS"

// A verdict is the flags that say how to settle.
type verdict struct {
	as, reason, result, resultFile string
	correct                        bool
	problem                        idempotent.Problem
}

var verdicts = map[string]idempotent.State{
	"completed": idempotent.StateCompleted, "failed": idempotent.StateFailed, "release": idempotent.StateRetryable,
}

func (v *verdict) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&v.as, "as", "", "completed, failed or release")
	flags.StringVar(&v.reason, "reason", "", "why; kept in the record, in clear")
	flags.StringVar(&v.result, "result", "", "completed: the method's result, as `JSON`")
	flags.StringVar(&v.resultFile, "result-file", "", "completed: a `file` that holds the result")
	flags.IntVar(&v.problem.Status, "status", 0, "failed: a 4xx status other than 401, 403, 408, 425 and 429")
	flags.StringVar(&v.problem.Code, "code", "", "failed: the problem's code (default: from the status)")
	flags.StringVar(&v.problem.Detail, "detail", "", "failed: a sentence for the client")
	flags.BoolVar(&v.correct, "correct", false, "completed: replace the result that an earlier settle gave for SCOPE KEY")
	cmd.MarkFlagsMutuallyExclusive("result", "result-file")
	complete(cmd, "as", "completed", "failed", "release")
}

// A plan is a verdict that has been read and checked.
type plan struct {
	idempotent.Settlement[json.RawMessage]
	sealing []idempotent.Option
}

func (v *verdict) plan(sealing []idempotent.Option) (p plan, err error) {
	p.State, p.Reason, p.Problem = verdicts[v.as], strings.TrimSpace(v.reason), &v.problem
	switch {
	case p.State == "":
		return p, errors.New("--as must be completed, failed or release")
	case p.Reason == "":
		return p, errors.New("--reason is required; it is kept in the record")
	case p.State != idempotent.StateCompleted && v.result+v.resultFile != "":
		return p, errors.New("a result goes only with --as completed")
	case p.State != idempotent.StateFailed && (v.problem.Status != 0 || v.problem.Code+v.problem.Detail != ""):
		return p, errors.New("--status, --code and --detail go only with --as failed")
	case p.State == idempotent.StateFailed && (v.problem.Status/100 != 4 || !idempotent.IsFinal(p.Problem)):
		return p, errors.New("--as failed needs a 4xx --status that is final, so not 401, 403, 408, 425 or 429")
	}
	p.sealing, p.Correct = sealing, v.correct
	p.Value, err = v.readResult()
	return p, err
}

func (v *verdict) readResult() (result json.RawMessage, err error) {
	data := []byte(v.result)
	if v.resultFile != "" {
		data, err = os.ReadFile(v.resultFile)
	} else if v.result == "" {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	if !utf8.Valid(data) {
		return nil, errors.New("the result is not UTF-8")
	}
	if err := json.Unmarshal([]byte(tidy(string(data))), &result); err != nil {
		return nil, fmt.Errorf("the result is not JSON: %w", err)
	}
	return result, nil
}

// sealing returns the option for the keys in the environment, if there are any.
func (a *app) sealing() ([]idempotent.Option, error) {
	const size = 32
	list := a.getenv(sealingVariable)
	if tidy(list) == "" {
		return nil, nil
	}
	var keys [][]byte
	for text := range strings.SplitSeq(list, ",") {
		decode := base64.StdEncoding.DecodeString
		if text = tidy(text); len(text) == hex.EncodedLen(size) {
			decode = hex.DecodeString
		}
		key, err := decode(text)
		if err != nil || len(key) != size {
			return nil, fmt.Errorf("key %d of %s is not %d bytes in base64 or hex", len(keys)+1, sealingVariable, size)
		}
		keys = append(keys, key)
	}
	return []idempotent.Option{idempotent.WithSealing(keys[0], keys[1:]...)}, nil
}

func (p plan) apply(ctx context.Context, store admin.Store, entries []admin.Entry) ([]admin.Entry, error) {
	if p.State == idempotent.StateCompleted {
		switch needed := slices.ContainsFunc(entries, admin.Entry.HasResult); {
		case needed && p.Value == nil:
			return nil, errors.New("the operation has a result, which retries will be given; pass it with --result or --result-file")
		case !needed && p.Value != nil:
			return nil, errors.New("the operation has no result; leave --result out")
		}
	}
	settled, err := admin.Settle(ctx, store, entries, p.Settlement, p.sealing...)
	if err != nil && !onlyMovedOn(err) && p.State != idempotent.StateRetryable && sealed(ctx, store, entries[len(settled)]) {
		err = fmt.Errorf("%w\nSealed records need the service's keys in %s", err, sealingVariable)
	}
	return settled, err
}

func sealed(ctx context.Context, store admin.Store, e admin.Entry) bool {
	r, _ := admin.Show(ctx, store, e.ID()) // only a hint depends on it
	return r.Sealed
}

func (p plan) consequence(entries []admin.Entry) string {
	switch p.State {
	case idempotent.StateCompleted:
		return "Retries will be told of success, and the method will not run."
	case idempotent.StateFailed:
		return "Retries will be told of failure. If the effect did happen, a client that starts again repeats it."
	}
	if slices.ContainsFunc(entries, func(e admin.Entry) bool { return e.HasRequest }) {
		return "The service will run each stored request again at once, and a retry any other. If the effect did happen, that may repeat it."
	}
	return "A retry will run the method again. If the effect did happen, that may repeat it."
}
