package rpc_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"connectrpc.com/connect"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	pb "github.com/idemgen/idemgen/internal/testproto"
	"github.com/idemgen/idemgen/runtime/connectidem"
	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/grpcidem"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/internal/rpc"
	"github.com/idemgen/idemgen/runtime/protobuf"
)

var (
	finalCodes = []codes.Code{codes.InvalidArgument, codes.NotFound, codes.AlreadyExists, codes.FailedPrecondition, codes.OutOfRange}
	retryCodes = []codes.Code{codes.Unauthenticated, codes.PermissionDenied, codes.ResourceExhausted, codes.Aborted, codes.Unimplemented}
	violation  = &errdetails.BadRequest{FieldViolations: []*errdetails.BadRequest_FieldViolation{{Field: "amount", Description: "too small"}}}
)

func wantViolation(t *testing.T, got reply, code codes.Code, replayed bool) {
	t.Helper()
	detail := new(errdetails.BadRequest)
	if wantError(t, got, code, "", replayed); got.status.GetMessage() != "no <thanks> é" ||
		len(got.status.GetDetails()) != 1 || got.status.GetDetails()[0].UnmarshalTo(detail) != nil || !proto.Equal(detail, violation) {
		t.Errorf("the status is %v", got.status)
	}
}

func TestCodeDecidesTheOutcome(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		var failure error
		call := r.start(func(context.Context) error { return failure })
		var runs int64
		for code := codes.Canceled; code <= codes.Unauthenticated; code++ {
			for _, own := range []bool{false, true} {
				if failure = fmt.Errorf("secret: %w", r.fail(code, "no <thanks> é", violation)); own {
					failure = r.own(failure)
				}
				key := fmt.Sprint(code, own)
				first, second := call(t.Context(), pay, payment(key)), call(t.Context(), pay, payment(key))
				switch retry := slices.Contains(retryCodes, code); {
				case slices.Contains(finalCodes, code), retry && !own && !r.transactional:
					wantViolation(t, first, code, false)
					wantViolation(t, second, code, true)
					runs++
				case !retry && !own && r.transactional:
					if wantError(t, second, code, "", false); strings.Contains(first.status.String(), "thanks") {
						t.Errorf("the text reached the client: %v", first.status)
					}
					runs += 2
				case retry || r.transactional:
					wantViolation(t, first, code, false)
					wantViolation(t, second, code, false)
					runs += 2
				default:
					wantError(t, first, codes.Unknown, "outcome-unknown", false)
					wantError(t, second, codes.Unknown, "outcome-unknown", false)
					runs++
				}
				r.want(0, runs)
			}
		}
	})
}

func TestDenialLetsAMethodRunAgainThatMayRerun(t *testing.T) {
	for _, l := range libraries {
		r, failure := newRig(t, l, false), l.fail(codes.PermissionDenied, "not yet")
		r.config.Rerun = true
		call := r.start(func(context.Context) error { return failure })
		wantError(t, call(t.Context(), pay, payment("k")), codes.PermissionDenied, "not yet", false)
		failure = nil
		wantPaid(t, call(t.Context(), pay, payment("k")), 2, false)
		r.want(1, 1)
	}
}

// failingService returns a client of an unprotected service, which answers with the code
// in the request's amount.
func failingService(t *testing.T, l library) caller {
	return l.dial(t, l.serve(t, nil, func(_ context.Context, req proto.Message) (*pb.Receipt, error) {
		tip, _ := req.(*pb.TipRequest)
		if tip.GetAmount() == 0 {
			return new(pb.Receipt), nil
		}
		return nil, l.fail(codes.Code(tip.GetAmount()), "downstream")
	}), nil)
}

func TestAnotherServicesStatusIsNeitherFinalNorASecondRun(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		downstream, code := failingService(t, r.library), codes.OK
		call := r.start(func(ctx context.Context) error { return downstream(ctx, tip, &pb.TipRequest{Amount: int64(code)}).err })
		var runs int64
		for code = codes.Canceled; code <= codes.Unauthenticated; code++ {
			for range 2 {
				switch got := call(t.Context(), pay, payment(code.String())); {
				case !r.transactional:
					wantError(t, got, codes.Unknown, "outcome-unknown", false)
				case r.name == "connect":
					wantError(t, got, codes.Internal, "internal", false)
				default: // it may as well be the method's own
					wantError(t, got, code, "", false)
				}
			}
			if runs++; r.transactional {
				runs++
			}
			r.want(0, runs)
		}
	})
}

func TestStatusFromAnUnseenCallNeverRepeatsALeasedMethod(t *testing.T) {
	r, code := newRig(t, libraries[0], false), codes.OK
	downstream := failingService(t, r.library)
	call := r.start(func(context.Context) error {
		return downstream(t.Context(), tip, &pb.TipRequest{Amount: int64(code)}).err
	})
	for code = codes.Canceled; code <= codes.Unauthenticated; code++ {
		if first, second := call(t.Context(), pay, payment(code.String())), call(t.Context(), pay, payment(code.String())); first.err == nil || first.code() != second.code() {
			t.Errorf("got %v, then %v", first.err, second.err)
		}
		r.want(0, int64(code))
	}
}

func TestOwnStatusIsFinalAfterACallToAnotherService(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		downstream := failingService(t, r.library)
		call := r.start(func(ctx context.Context) error {
			return cmp.Or(downstream(ctx, tip, &pb.TipRequest{}).err, r.own(r.fail(codes.FailedPrecondition, "no <thanks> é", violation)))
		})
		wantViolation(t, call(t.Context(), pay, payment("k")), codes.FailedPrecondition, false)
		wantViolation(t, call(t.Context(), pay, payment("k")), codes.FailedPrecondition, true)
		r.want(0, 1)
	})
}

// direct serves an annotated method, as a handler with no interceptor does.
func direct(t *testing.T, r *rig, after func(context.Context) error) caller {
	w, h := gen.NewWrapper(r.store, r.opts...), r.paying(after)
	op := gen.Operation[*pb.PayRequest, *pb.Receipt]{Protobuf: protobuf.Support(), Name: "pay", KeyField: "RequestId", Statuses: []*gen.StatusReader{connectidem.Statuses, grpcidem.Statuses}}
	method := gen.Leased(w, op, func(ctx context.Context, req *pb.PayRequest) (*pb.Receipt, error) {
		return h(ctx, req)
	})
	must(t, w.Start())
	t.Cleanup(func() { must(t, w.Shutdown(context.Background())) })
	return r.dial(t, r.serve(t, nil, func(ctx context.Context, req proto.Message) (*pb.Receipt, error) {
		typed, _ := req.(*pb.PayRequest)
		res, err := method.Call(ctx, "", typed)
		return res.Value, r.status(err)
	}), nil)
}

func TestAnnotatedMethodsStatusIsReplayedWithItsDetails(t *testing.T) {
	for _, l := range libraries {
		r, failure := newRig(t, l, false), l.fail(codes.InvalidArgument, "no <thanks> é", violation)
		call := direct(t, r, func(context.Context) error { return failure })
		wantViolation(t, call(t.Context(), pay, payment("k")), codes.InvalidArgument, false)
		failure = nil
		wantViolation(t, call(t.Context(), pay, payment("k")), codes.InvalidArgument, false)
		wantPaid(t, call(t.Context(), pay, payment("other")), 2, false)
		r.want(1, 1)
	}
}

func TestProblemsGetCodesAndKeepTheirCauses(t *testing.T) {
	declined := &idempotent.Problem{Status: http.StatusPaymentRequired, Code: "card-declined", Extensions: map[string]any{"reason": "funds", "tries": 3}}
	for _, l := range libraries {
		var failure error
		r := newRig(t, l, false)
		call := direct(t, r, func(context.Context) error { return failure })
		for i, c := range []struct {
			err  error
			code codes.Code
			info string
		}{
			{fmt.Errorf("secret: %w", declined), codes.FailedPrecondition, "CARD_DECLINED map[reason:funds tries:3]"},
			{&idempotent.Problem{Status: http.StatusNotFound}, codes.NotFound, "NOT_FOUND map[]"},
			{&idempotent.Problem{Status: http.StatusTooManyRequests}, codes.ResourceExhausted, "TOO_MANY_REQUESTS map[]"},
			{idempotent.Retryable(errors.New("secret")), codes.Unavailable, "UNAVAILABLE map[]"},
			{errors.New("secret"), codes.Unknown, "OUTCOME_UNKNOWN map[]"},
			{l.status(idempotent.ErrKeyReused), codes.Unknown, "OUTCOME_UNKNOWN map[]"}, // a nested call's refusal
		} {
			failure = c.err
			got, info := call(t.Context(), pay, payment(fmt.Sprint(i))), new(errdetails.ErrorInfo)
			must(t, got.status.GetDetails()[0].UnmarshalTo(info))
			if got.code() != c.code || fmt.Sprint(info.GetReason(), " ", info.GetMetadata()) != c.info || strings.Contains(got.status.String(), "secret") {
				t.Errorf("%v: got %v", c.err, got.status)
			}
		}
		if err := l.status(errors.New("secret")); strings.Contains(err.Error(), "secret") || l.status(nil) != nil || l.own(nil) != nil {
			t.Errorf("got %v", err)
		}
	}
}

func TestOutermostAnswerDecides(t *testing.T) {
	tooMany := &idempotent.Problem{Status: http.StatusTooManyRequests}
	for _, l := range libraries {
		var failure error
		var i int
		r := newRig(t, l, false)
		call := r.start(func(context.Context) error { return failure })
		for i, failure = range []error{
			errors.Join(l.fail(codes.ResourceExhausted, "theirs"), l.own(l.fail(codes.FailedPrecondition, "mine"))),
			errors.Join(l.fail(codes.Internal, "theirs"), tooMany),
			connect.NewError(connect.CodeInternal, tooMany),
			connect.NewError(connect.CodeInternal, l.own(l.fail(codes.Aborted, "mine"))),
		} {
			if _, isConnects := errors.AsType[*connect.Error](l.fail(codes.Internal, "")); i >= 2 && !isConnects {
				break // only Connect's errors can wrap others
			}
			call(t.Context(), pay, payment(fmt.Sprint(i)))
			call(t.Context(), pay, payment(fmt.Sprint(i)))
			r.want(0, int64(i+1))
		}
	}
}

func TestStatusFromBeforeAClaimIsAWrappersRefusal(t *testing.T) {
	for _, l := range libraries {
		var refusal error
		inner, outer := newRig(t, l, false), newRig(t, l, false)
		authorizer := idempotent.WithAuthorizer(func(context.Context, idempotent.Access) error { return refusal })
		inner.opts = append(inner.opts, authorizer)
		call := inner.start(nil)
		refusal = l.fail(codes.Unavailable, "dial tcp: secret")
		wantError(t, call(t.Context(), pay, payment("k")), codes.PermissionDenied, "The caller may not do this.", false)
		refusal = l.own(l.fail(codes.InvalidArgument, "no <thanks> é", violation))
		wantViolation(t, call(t.Context(), pay, payment("k")), codes.InvalidArgument, false)
		inner.want(0, 0)

		nested := gen.Leased(gen.NewWrapper(inner.store, authorizer), gen.Operation[*pb.TipRequest, *pb.TipRequest]{Protobuf: protobuf.Support()}, nil)
		call = outer.start(func(ctx context.Context) error {
			_, err := nested.Call(ctx, "k", &pb.TipRequest{})
			return err
		})
		wantError(t, call(t.Context(), pay, payment("k")), codes.Unknown, "outcome-unknown", false)
	}
}

func TestErrorThatAClientMakesIsNotFinal(t *testing.T) {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }))
	defer proxy.Close()
	r, downstream := newRig(t, libraries[1], false), dialConnect(t, proxy.Listener.Addr().String(), &rpc.ClientConfig{Methods: []string{pay}})
	call := r.start(func(ctx context.Context) error { return downstream(ctx, tip, &pb.TipRequest{}).err })
	wantError(t, call(t.Context(), pay, payment("k")), codes.Unknown, "outcome-unknown", false)
}

func TestOneLargeErrorServesManyCallsAndKeepsItsCode(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		shared := r.fail(codes.AlreadyExists, strings.Repeat("x", 2000))
		r.opts = append(r.opts, idempotent.WithMaxStoredBytes(1000))
		call := r.start(func(context.Context) error { return shared })
		var calls sync.WaitGroup
		for i := range 8 {
			calls.Go(func() {
				wantError(t, call(t.Context(), pay, payment(fmt.Sprint(i))), codes.AlreadyExists, "already-exists", false)
			})
		}
		calls.Wait()
	})
}

// A hiding error shows its cause only to its As method, as go-multierror's lists do.
type hiding struct{ cause error }

func (hiding) Error() string        { return "hidden" }
func (h hiding) As(target any) bool { return errors.As(h.cause, target) }

func TestStatusThatOnlyAsRevealsCounts(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		call := r.start(func(context.Context) error { return hiding{r.fail(codes.NotFound, "no <thanks> é", violation)} })
		wantViolation(t, call(t.Context(), pay, payment("k")), codes.NotFound, false)
		wantViolation(t, call(t.Context(), pay, payment("k")), codes.NotFound, true)
		r.want(0, 1)
	})
}
