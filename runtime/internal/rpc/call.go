package rpc

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/idemgen/idemgen/internal/contract"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/internal/codec"
	"github.com/idemgen/idemgen/runtime/internal/engine"
	"github.com/idemgen/idemgen/runtime/internal/identity"
	"github.com/idemgen/idemgen/runtime/internal/problem"
	"github.com/idemgen/idemgen/runtime/internal/protomsg"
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

const otherMessages = "its request is not a message of google.golang.org/protobuf, and those of gogo and APIv1 are not supported; " +
	"generate it with protoc-gen-go 1.20 or later, or leave the method out of Config.Methods"

// A Request is a call in the form that is hashed.
type Request struct {
	Message proto.Message `json:"-" idempotent:"-"`
	Method  string        `json:"method"`
	Content []byte        `json:"content"` // the message without its key and request_id, in a fixed order
	// RequestID is the field or oneof request_id, unless that is a string and so a key or a trace ID.
	RequestID []byte `json:"request_id"`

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
	if !ok {
		return "", req, problem.Saying(contract.Internal, fmt.Errorf("%s cannot be protected: %s", m.name, otherMessages))
	} else if m.fault != nil {
		return "", req, problem.New(contract.Internal, m.fault)
	}
	switch key = cmp.Or(m.keyIn(message), headerKey); {
	case headerKey != "" && key != headerKey:
		return "", req, problem.Saying(contract.KeyInvalid, fmt.Errorf("the idempotency key in the metadata differs from the field %s", m.keyField.Name()))
	case key == "" && x.noKeyRun:
		return "", Request{Message: message, Method: m.name, call: x.Call}, nil
	case key == "" && m.keyField != nil:
		return "", req, problem.Saying(contract.KeyMissing, fmt.Errorf("the request needs a key in its field %s, or in the metadata idempotency-key", m.keyField.Name()))
	case key == "":
		return "", req, problem.Saying(contract.KeyMissing, errors.New("the request needs a key in the metadata idempotency-key"))
	}
	content, err := protomsg.Support{}.Content(message, m.isContent)
	var id []byte
	if err == nil && m.hashesID {
		id, err = protomsg.Support{}.Content(message, func(name string) bool { return name == defaultKeyField })
	}
	if err != nil {
		return "", req, problem.Saying(contract.RequestInvalid, err)
	}
	return key, Request{message, m.name, content, id, x.Call}, nil
}

// Hash gives a request with unknown fields downstream keys that do not depend on their order.
func (x *exchange) Hash(id *identity.Identity, req Request) (_ engine.Hash, err error) {
	// JSON drops the fields that the message's type lacks. So may a GET, which has no content type.
	contentType := strings.ToLower(cmp.Or(x.Header("Content-Type")...))
	hash, unknown := protomsg.HashOfCall(id, req.Message, contentType == "" || strings.Contains(contentType, "json"))
	if !unknown {
		return hash, nil
	}
	if req.Content, err = (protomsg.Support{}).Unordered(req.Message, x.method.isContent); err != nil {
		return nil, err
	}
	return hash, id.SeedFrom(reflect.ValueOf(&req).Elem())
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
	return codec.Codec{Protobuf: protomsg.Support{}}.Unmarshal(stored, x.replay, codec.Stored|codec.Strict)
}
