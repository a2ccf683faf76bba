package rpc

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/google/uuid"
	"google.golang.org/genproto/googleapis/rpc/code"
	spb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/idemgen/idemgen/internal/contract"
	"github.com/idemgen/idemgen/runtime/client"
	"github.com/idemgen/idemgen/runtime/internal/engine"
	"github.com/idemgen/idemgen/runtime/internal/machine"
	"github.com/idemgen/idemgen/runtime/internal/pace"
)

// A ClientConfig is documented by package grpcidem.
type ClientConfig struct {
	Methods    []string
	KeyField   string
	KeyHeader  string
	MaxElapsed time.Duration
	MaxTries   uint
}

// A Client gives calls their keys, and retries them.
type Client struct {
	config   ClientConfig
	selected *selection
}

// NewClient needs the methods named, because a retry of any other could repeat its effect.
func NewClient(c ClientConfig) (*Client, error) {
	if len(c.Methods) == 0 {
		return nil, errors.New("ClientConfig.Methods is empty; name the methods or services whose server honours keys")
	}
	c.KeyHeader = strings.ToLower(cmp.Or(c.KeyHeader, contract.KeyHeader))
	selected, err := newSelection(c.Methods, c.KeyField)
	return &Client{c, selected}, err
}

// An Intent is one call, with the key for all its attempts.
type Intent struct {
	Key           string
	Message       proto.Message // the caller's, or a copy that has the key
	Header, Value string        // to set in the metadata, unless they are empty
}

// Intent returns nil for a call that is left alone. It does not change the caller's
// message, whose next use would then be taken for a retry.
func (c *Client) Intent(path string, request any, header func(name string) []string) *Intent {
	m := c.selected.find(path)
	message, ok := request.(proto.Message)
	if m == nil || !ok {
		return nil
	}
	inField, inHeader := m.keyIn(message), cmp.Or(cmp.Or(header(c.config.KeyHeader)...), cmp.Or(header(contract.KeyHeader)...))
	in := &Intent{Key: cmp.Or(inField, inHeader, uuid.NewString()), Message: message}
	switch {
	case inHeader != "" || contract.CheckKey(in.Key) != nil:
		return in
	case m.keyField == nil:
		in.Header, in.Value = c.config.KeyHeader, in.Key
		return in
	}
	// In both places, because the server may not read the field yet.
	if in.Header, in.Value = c.config.KeyHeader, contract.QuoteKey(in.Key); inField != "" {
		return in
	}
	keyed := message.ProtoReflect().New()
	in.Message = keyed.Interface()
	proto.Merge(in.Message, message)
	keyed.Set(keyed.Descriptor().Fields().ByNumber(m.keyField.Number()), protoreflect.ValueOfString(in.Key))
	return in
}

// Do makes attempts until the answer cannot soon change. attempt returns its error,
// and that as a status. If the last error is not final, it is also in unresolved.
func (c *Client) Do(ctx context.Context, in *Intent, attempt func() (*spb.Status, error)) (unresolved *client.UnresolvedError, err error) {
	var s *spb.Status
	_, _ = backoff.Retry(ctx, func() (_ struct{}, again error) {
		if s, err = attempt(); err != nil && isTransient(s) {
			again = err
		}
		return struct{}{}, again
	}, pace.New().Options(ctx, c.config.MaxElapsed, c.config.MaxTries)...)
	if err != nil && meanings[code.Code(s.GetCode())].end != machine.Failed {
		unresolved = &client.UnresolvedError{Key: in.Key, Err: err}
	}
	return unresolved, NoteFailure(ctx, err)
}

func isTransient(s *spb.Status) bool {
	c := code.Code(s.GetCode())
	return c == code.Code_UNAVAILABLE || c == code.Code_ABORTED && reasonOf(s) == reason(contract.InProgress.Code)
}

// NoteFailure tells the protected method that made a call, if one did, that an error
// which it now returns may be this one.
func NoteFailure(ctx context.Context, err error) error {
	if c := engine.From(ctx); c != nil && err != nil {
		c.CalledRPC.Store(true)
	}
	return err
}
