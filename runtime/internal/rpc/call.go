package rpc

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/idemgen/idemgen/internal/contract"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/internal/codec"
	"github.com/idemgen/idemgen/runtime/internal/fields"
	"github.com/idemgen/idemgen/runtime/internal/problem"
)

// A Call is one unary call, as an RPC library has it. Its messages have no type
// there, because a library can carry others than protobuf's.
type Call interface {
	Header(name string) []string
	SetHeader(name, value string)
	Message() any
	// Handle runs the handler, and returns its response's message.
	Handle(context.Context) (any, error)
}

// A Request is a call in the form that is hashed.
type Request struct {
	Message proto.Message `json:"-" idempotent:"-"`
	Method  string        `json:"method"`
	Content []byte        `json:"content"` // the message without its key, in a fixed order

	call Call
}

// An exchange is a [Call] as package gen needs it.
type exchange struct {
	Call
	method   *method
	noKeyRun bool
	replay   proto.Message
}

func (x *exchange) Request(headerKey string) (key string, req Request, p *problem.Problem) {
	m := x.method
	message, ok := x.Message().(proto.Message)
	if !ok || m.fault != nil {
		return "", req, problem.New(contract.Internal, cmp.Or(m.fault, fmt.Errorf("the request of %s is a %T, not a protobuf message", m.name, x.Message())))
	}
	keyName := ""
	if m.keyField != nil {
		keyName = string(m.keyField.Name())
	}
	switch key = cmp.Or(m.keyIn(message), headerKey); {
	case headerKey != "" && key != headerKey:
		return "", req, problem.Saying(contract.KeyInvalid, fmt.Errorf("the idempotency key in the metadata differs from the field %s", keyName))
	case key == "" && x.noKeyRun:
		return "", Request{Message: message, Method: m.name, call: x.Call}, nil
	case key == "" && m.keyField != nil:
		return "", req, problem.Saying(contract.KeyMissing, fmt.Errorf("the request needs a key in its field %s, or in the metadata idempotency-key", keyName))
	case key == "":
		return "", req, problem.Saying(contract.KeyMissing, errors.New("the request needs a key in the metadata idempotency-key"))
	}
	content, err := fields.Protobuf.Content(message, func(name string) bool { return name == "" || name != keyName && name != defaultKeyField })
	if err != nil {
		return "", req, problem.Saying(contract.RequestInvalid, err)
	}
	return key, Request{message, m.name, content, x.Call}, nil
}

// wireMark starts a stored response. The wire format follows, which keeps its meaning
// when fields are renamed. An operator who settles a key stores JSON instead.
const wireMark = 0

func run(ctx context.Context, req Request) (stored idempotent.Response, err error) {
	response, err := req.call.Handle(ctx)
	if err != nil {
		return stored, err
	}
	message, ok := response.(proto.Message)
	if !ok {
		return stored, fmt.Errorf("the handler returned a %T, not a protobuf message", response)
	}
	stored.Body, err = proto.MarshalOptions{}.MarshalAppend([]byte{wireMark}, message)
	return stored, err
}

func (x *exchange) Replay(stored []byte) error {
	x.replay = x.method.response.New().Interface()
	if wire, ok := bytes.CutPrefix(stored, []byte{wireMark}); ok {
		return proto.UnmarshalOptions{AllowPartial: true}.Unmarshal(wire, x.replay)
	}
	return codec.Codec{}.Unmarshal(stored, x.replay, codec.Stored|codec.Strict)
}
