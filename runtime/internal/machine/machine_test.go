package machine_test

import (
	"fmt"
	"testing"
	"time"

	. "github.com/idemgen/idemgen/runtime/internal/machine" //nolint:revive // keeps the table readable
	"github.com/idemgen/idemgen/runtime/storage"
)

const owner, day = 7, 24 * time.Hour

// view has a record from an hour ago, which has that long left.
func view(state storage.State, left time.Duration) storage.View {
	now := time.Now()
	return storage.View{Now: now, Record: &storage.Record{State: state, Owner: owner, CreatedAt: now.Add(-time.Hour), UpdatedAt: now, ExpiresAt: now.Add(left)}}
}

func TestEveryWayInAndOut(t *testing.T) {
	var (
		absent, locked       = storage.View{}, storage.View{Locked: true}
		running, lapsed      = view("processing", day), view("processing", 0)
		completed, expired   = view("completed", day), view("completed", 0)
		retryable, partial   = view("retryable", day), view("retryable", storage.Forever)
		unknown              = view("unknown", 0)
		hold, rerun, recheck = Policy{}, Policy{RerunFor: day}, Policy{Reconcile: true}
		queued, held         = view("queued", 0), view("unknown", storage.Forever)
		async, fresh         = Policy{Async: true}, Progress{HasRequest: true}
		stored               = Attempt{HasRequest: true, Recovers: true, Backoff: 2 * day}
	)
	leave := func(a Attempt, e End) string {
		a.TTL = day
		state, ttl := Leave(a, e)
		return fmt.Sprint(state, " ", int(ttl/day))
	}
	for name, c := range map[string][2]any{
		"a new key runs":                         {Enter(absent, Different, hold), Run},
		"an expired key is new":                  {Enter(expired, Unreadable, hold), Run},
		"a locked key waits":                     {Enter(locked, Same, hold), Wait},
		"a live lease waits":                     {Enter(running, Same, rerun), Wait},
		"a result is replayed":                   {Enter(completed, Same, hold), Replay},
		"a failure is replayed":                  {Enter(view("failed", day), Same, hold), Replay},
		"a clean stop runs again":                {Enter(retryable, Same, hold), Run},
		"a clean stop keeps its hash":            {Enter(retryable, Different, hold), Mismatch},
		"another request is a mismatch":          {Enter(running, Different, hold), Mismatch},
		"an unreadable hash is refused":          {Enter(completed, Unreadable, hold), Refuse},
		"a lapsed lease is held":                 {Enter(lapsed, Same, hold), Hold},
		"an unknown outcome is held":             {Enter(unknown, Same, hold), Hold},
		"or run again":                           {Enter(unknown, Same, rerun), Rerun},
		"but not after ttl":                      {Enter(unknown, Same, Policy{RerunFor: time.Minute}), Hold},
		"or reconciled":                          {Enter(lapsed, Same, recheck), Reconcile},
		"a later release's state is refused":     {Enter(view("paused", day), Same, rerun), Refuse},
		"even when its time is up":               {Enter(view("paused", 0), Same, rerun), Refuse},
		"a transaction cannot pass steps":        {InTransaction(Enter(partial, Same, hold), true), Hold},
		"and runs after a stop without them":     {InTransaction(Enter(retryable, Same, hold), false), Run},
		"a retry takes a queued record":          {Enter(queued, Same, rerun), Run},
		"an async request is accepted":           {Enter(absent, Same, async), Accept},
		"and then waits":                         {Enter(queued, Same, async), Wait},
		"also for its recovery":                  {Enter(lapsed, Same, Policy{Async: true, Reconcile: true}), Wait},
		"unless that has given up":               {Enter(held, Same, Policy{Async: true, Reconcile: true}), Hold},
		"or it has none":                         {Enter(lapsed, Same, async), Hold},
		"the background runs a queued record":    {Resume(queued, fresh, async), Run},
		"reruns a lapsed one":                    {Resume(lapsed, fresh, rerun), Rerun},
		"reconciles first if it can":             {Resume(unknown, fresh, recheck), Reconcile},
		"follows unknown=hold":                   {Resume(lapsed, fresh, async), Hold},
		"waits after its own crash":              {Resume(lapsed, Progress{HasRequest: true, Resumed: true}, rerun), Postpone},
		"gives up in the end":                    {Resume(queued, Progress{HasRequest: true, Exhausted: true}, rerun), Hold},
		"and holds what has no request":          {Resume(unknown, Progress{}, rerun), Hold},
		"a stored request is queued again":       {leave(stored, Retry), "queued 2"},
		"or tried again in doubt":                {leave(stored, Uncertain), "unknown 2"},
		"but not under unknown=hold":             {leave(Attempt{HasRequest: true}, Uncertain), "unknown 91250"},
		"nor after the last attempt":             {leave(Attempt{HasRequest: true, Last: true}, Retry), "queued 91250"},
		"a withdrawn one is forgotten":           {leave(stored, Unused), "retryable 0"},
		"and so is a denied one":                 {leave(stored, AfterDenial(false, false, false)), "retryable 1"},
		"unless it has begun":                    {AfterDenial(true, true, true), Retry},
		"or nobody was told":                     {AfterDenial(false, false, true), Retry},
		"an async request is denied for good":    {AfterDenial(false, true, true), Failed},
		"a queued record can be settled":         {MaySettle(queued), true},
		"a queued request is not new":            {IsNew(queued, Wait, false), false},
		"a request with no record is new":        {IsNew(absent, Run, false), true},
		"so is another request":                  {IsNew(completed, Mismatch, false), true},
		"and one that had no effect":             {IsNew(retryable, Refuse, false), true},
		"but not one that finished steps":        {IsNew(partial, Run, true), false},
		"or whose transaction is open":           {IsNew(locked, Wait, false), false},
		"a success is kept":                      {leave(Attempt{InDoubt: true}, Completed), "completed 1"},
		"a final error is kept":                  {leave(Attempt{HasSteps: true}, Failed), "failed 1"},
		"any other error is unknown":             {leave(Attempt{}, Uncertain), "unknown 91250"},
		"a refusal that skipped a step is held":  {leave(stored, Stranded), "unknown 91250"},
		"a clean stop is retryable":              {leave(Attempt{}, Retry), "retryable 1"},
		"but not after an unknown attempt":       {leave(Attempt{InDoubt: true}, Retry), "unknown 91250"},
		"finished steps are kept for ever":       {leave(Attempt{HasSteps: true}, Unused), "retryable 91250"},
		"an unused key is free":                  {leave(Attempt{}, Unused), "retryable 0"},
		"unless an earlier attempt used it":      {leave(Attempt{Retried: true}, Unused), "retryable 1"},
		"a failure after a fault is not final":   {AfterFault(Failed, false), Uncertain},
		"a late leased success stands":           {AfterFault(Completed, false), Completed},
		"a late transactional one does not":      {AfterFault(Completed, true), Uncertain},
		"a success commits":                      {Commits(Completed, false), true},
		"a failure does not":                     {Commits(Failed, false), false},
		"unless it keeps its writes":             {Commits(Failed, true), true},
		"which only a final error can":           {Commits(Retry, true), false},
		"an owner writes over its lapsed lease":  {Owns(lapsed, owner), true},
		"and over a record that was lost":        {Owns(absent, owner), true},
		"but not over another's":                 {Owns(retryable, owner+1), false},
		"an early commit holds a vacant key":     {MayHold(retryable, owner+1), true},
		"and spares another's result":            {MayHold(completed, owner+1), false},
		"an unknown outcome can be settled":      {MaySettle(lapsed), true},
		"so can finished steps":                  {MaySettle(partial), true},
		"but no live lease":                      {MaySettle(running), false},
		"and no clean stop":                      {MaySettle(retryable), false},
		"an unsaved result is told under hold":   {TellsUnsaved(Completed, hold), true},
		"and not where a rerun could replace it": {TellsUnsaved(Completed, rerun), false},
		"an answer that is not final always is":  {TellsUnsaved(Retry, rerun), true},
		"only runs, reruns and reconciles claim": {Reconcile.Claims() && !Replay.Claims(), true},
	} {
		if c[0] != c[1] {
			t.Errorf("%s: got %v, want %v", name, c[0], c[1])
		}
	}
}
