package rpc_test

import (
	"context"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/idemgen/idemgen/runtime/grpcidem"
	"github.com/idemgen/idemgen/runtime/memstore"
)

// An oldMessage has the methods that gogo and APIv1 generate.
type oldMessage struct{}

func (*oldMessage) Reset()         {}
func (*oldMessage) String() string { return "" }
func (*oldMessage) ProtoMessage()  {}

func TestGogoAndAPIv1MessagesAreRefusedByName(t *testing.T) {
	i, err := grpcidem.New(memstore.New(), grpcidem.Config{Global: true}, quiet)
	must(t, err)
	defer func() { must(t, i.Shutdown(t.Context())) }()

	const gogoMethod = "/gogo.Payments/Pay" // gogo keeps its descriptors in a registry of its own
	for _, method := range []string{pay, gogoMethod} {
		_, err := i.Unary(t.Context(), new(oldMessage), &grpc.UnaryServerInfo{FullMethod: method}, func(context.Context, any) (any, error) {
			t.Errorf("%s ran unprotected", method)
			return new(oldMessage), nil
		})
		if s := status.Convert(err); s.Code() != codes.Internal || !strings.Contains(s.Message(), "gogo and APIv1 are not supported") {
			t.Errorf("%s: got %v", method, err)
		}
	}
	_, err = grpcidem.New(memstore.New(), grpcidem.Config{Global: true, Methods: []string{gogoMethod}})
	if err == nil || !strings.Contains(err.Error(), "gogo has generated") {
		t.Errorf("naming the method: got %v", err)
	}
}
