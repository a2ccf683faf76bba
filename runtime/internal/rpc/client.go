package rpc

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/google/uuid"
	"google.golang.org/genproto/googleapis/rpc/code"
	spb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/idemgen/idemgen/internal/contract"
	"github.com/idemgen/idemgen/runtime/client"
	"github.com/idemgen/idemgen/runtime/internal/engine"
	"github.com/idemgen/idemgen/runtime/internal/machine"
	"github.com/idemgen/idemgen/runtime/internal/pace"
	"github.com/idemgen/idemgen/runtime/internal/served"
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
	Key     string
	Message proto.Message       // the caller's, or a copy that has the key
	Headers map[string][]string // to set in the metadata, in place of the caller's values
}

// Metadata returns the values of a header.
type Metadata func(name string) []string

// Intent returns nil for a call that is left alone. It does not change the caller's
// message, whose next use would then be taken for a retry. incoming is of the call that
// ctx serves.
func (c *Client) Intent(ctx context.Context, path string, request any, outgoing, incoming Metadata) (*Intent, error) {
	m := c.selected.find(path)
	message, ok := request.(proto.Message)
	if m == nil || !ok {
		return nil, nil //nolint:nilnil // see above
	}
	in, inHeader, forwarded := &Intent{Message: message, Headers: map[string][]string{}}, "", false
	for _, name := range []string{c.config.KeyHeader, strings.ToLower(contract.KeyHeader)} {
		in.Headers[name] = slices.DeleteFunc(slices.Clone(outgoing(name)), func(value string) bool {
			// An annotated method may have its key from elsewhere than the header that came.
			theirs := value != "" && (served.IsKey(ctx, value) || engine.From(ctx) != nil && slices.Contains(incoming(name), value))
			forwarded = forwarded || theirs
			return theirs || value == ""
		})
		inHeader = cmp.Or(inHeader, cmp.Or(in.Headers[name]...))
	}
	inField := m.keyIn(message)
	if in.Key = inField; served.IsKey(ctx, inField) {
		in.Key, forwarded = "", true
	}
	if in.Key = cmp.Or(in.Key, served.KeyIn(inHeader)); in.Key == "" && forwarded {
		return nil, served.ErrKey
	}
	// In both places, because the server may not read the field yet.
	if in.Key = cmp.Or(in.Key, uuid.NewString()); inHeader == "" && contract.CheckKey(in.Key) == nil {
		if in.Headers[c.config.KeyHeader] = []string{in.Key}; m.keyField != nil {
			in.Headers[c.config.KeyHeader] = []string{contract.QuoteKey(in.Key)}
		}
	}
	if inField == "" && inHeader == "" || served.IsKey(ctx, inField) {
		in.Message = m.withKey(message, in.Key)
	}
	return in, nil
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
	if err != nil && !IsFinal(s) {
		unresolved = &client.UnresolvedError{Key: in.Key, Err: err}
	}
	return unresolved, NoteFailure(ctx, err)
}

// IsFinal reports whether the code of s, which may be nil, refuses a request for good.
func IsFinal(s *spb.Status) bool { return meanings[code.Code(s.GetCode())].end == machine.Failed }

func isTransient(s *spb.Status) bool {
	c := code.Code(s.GetCode())
	return c == code.Code_UNAVAILABLE || c == code.Code_ABORTED && reasonOf(s) == reason(contract.InProgress.Code)
}

// NoteFailure tells the protected method that made a call, if one did, that an error
// which it now returns may be this one.
func NoteFailure(ctx context.Context, err error) error {
	if c := engine.From(ctx); c != nil && err != nil {
		c.CalledOut.Store(true)
	}
	return err
}
