package main

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/idemgen/idemgen/runtime/admin"
	"github.com/idemgen/idemgen/runtime/idempotent"
)

func (a *app) show() *cobra.Command {
	var content bool
	var effects []string
	cmd := &cobra.Command{
		Use:     "show SCOPE KEY",
		Short:   "Show one record",
		Example: "  idemctl show acme pay-1 --content",
		Args:    takes("SCOPE", "KEY"),
		RunE: func(cmd *cobra.Command, args []string) error {
			sealing, err := a.sealing()
			if err != nil {
				return err
			}
			secrets, err := a.hashSecrets()
			if err != nil {
				return err
			}
			return a.withStore(cmd, func(ctx context.Context, store admin.Store) error {
				r, err := admin.Show(ctx, store, idempotent.ID{Scope: args[0], Key: args[1]}, append(sealing, secrets...)...)
				switch {
				case err != nil:
					return err
				case a.json:
					return writeJSON(a.out, shownOf(r, content, effects))
				}
				return writeTable(a.out, shownOf(r, content, effects).rows())
			})
		},
	}
	cmd.Flags().BoolVar(&content, "content", false, "also print the stored request or answer, and each finished step's result and downstream key")
	cmd.Flags().StringArrayVar(&effects, "downstream", nil, "also print the key that DownstreamKey gave for this `name`; may be repeated")
	return cmd
}

const hashSecretsVariable = "IDEMPOTENT_HASH_SECRETS"

// hashSecrets returns the option for the secrets in the environment, if there are any.
func (a *app) hashSecrets() ([]idempotent.Option, error) {
	list := tidy(a.getenv(hashSecretsVariable))
	if list == "" {
		return nil, nil
	}
	var secrets [][]byte
	for text := range strings.SplitSeq(list, ",") {
		secret, err := base64.StdEncoding.DecodeString(tidy(text))
		if err != nil {
			return nil, fmt.Errorf("secret %d of %s is not in base64", len(secrets)+1, hashSecretsVariable)
		}
		secrets = append(secrets, secret)
	}
	return []idempotent.Option{idempotent.WithHashSecret(secrets[0], secrets[1:]...)}, nil
}

// A shown is a record as it is printed.
type shown struct {
	listed
	Reason string   `json:"reason,omitempty"`
	Sealed bool     `json:"sealed"`
	Steps  []string `json:"steps,omitempty"`

	Request      json.RawMessage            `json:"request,omitempty"`
	Downstream   map[string]string          `json:"downstream_keys,omitempty"`
	NoDownstream string                     `json:"downstream_keys_error,omitempty"`
	Results      map[string]json.RawMessage `json:"step_results,omitempty"`
	Body         string                     `json:"body,omitempty"`
	BinaryBody   []byte                     `json:"body_base64,omitempty"`
}

// shownOf leaves content out unless it is asked for: it is customers' data, and
// this output gets pasted into tickets.
func shownOf(r admin.Record, content bool, effects []string) shown {
	s := shown{listed: listedOf(r.Entry)[0], Reason: r.Reason, Sealed: r.Sealed, Steps: slices.Sorted(maps.Keys(r.Steps))}
	switch {
	case !content:
	case utf8.Valid(r.Body):
		s.Results, s.Body = r.Steps, string(r.Body)
	default:
		s.Results, s.BinaryBody = r.Steps, r.Body
	}
	if content {
		s.Request, effects = r.Request, slices.Concat(effects, s.Steps)
	}
	s.Downstream = map[string]string{}
	for _, name := range effects {
		if key, err := r.DownstreamKey(name); err != nil {
			s.NoDownstream = fmt.Sprintf("%v (idemctl reads %s and %s)", err, hashSecretsVariable, sealingVariable)
		} else {
			s.Downstream[name] = key
		}
	}
	return s
}

func (s shown) rows() [][]string {
	rows := [][]string{
		{"scope", s.Scope}, {"key", s.Key}, {"key digest", s.KeyDigest}, {"operation", s.Operation}, {"label", s.Label}, {"state", string(s.State)},
		{"first attempt", s.CreatedAt.Format(time.RFC3339)},
		{"last write", s.UpdatedAt.Format(time.RFC3339) + " (" + age(s.Age) + " ago)"},
	}
	switch s.State {
	case idempotent.StateUnknown, admin.Partial:
	case idempotent.StateQueued, admin.Resuming:
		next := s.ExpiresAt.Format(time.RFC3339)
		if s.Held {
			next = "none; resume or settle it"
		}
		rows = append(rows, []string{"next attempt", next})
	case idempotent.StateProcessing:
		rows = append(rows, []string{"lease ends", s.ExpiresAt.Format(time.RFC3339)})
	case idempotent.StateCompleted, idempotent.StateFailed:
		rows = append(rows, []string{"status", strconv.Itoa(s.Status)})
		fallthrough
	default:
		rows = append(rows, []string{"retention ends", s.ExpiresAt.Format(time.RFC3339)})
	}
	rows = append(rows, s.attemptRows()...)
	rows = append(rows, []string{"settled because", s.Reason}, []string{"body", s.Body + string(s.BinaryBody)})
	if s.Sealed {
		rows = append(rows, []string{"content", "sealed"})
	}
	for _, name := range s.Steps {
		rows = append(rows, []string{"finished step", name}, []string{"its result", string(s.Results[name])})
	}
	for _, name := range slices.Sorted(maps.Keys(s.Downstream)) {
		rows = append(rows, []string{"downstream key " + strconv.Quote(name), s.Downstream[name]})
	}
	rows = append(rows, []string{"no downstream keys", s.NoDownstream})
	return slices.DeleteFunc(rows, func(row []string) bool { return row[1] == "" })
}

func (s shown) attemptRows() (rows [][]string) {
	if s.Attempts > 0 {
		rows = append(rows, []string{"attempts", strconv.Itoa(s.Attempts)})
	}
	if s.ErrorSealed {
		s.Error = "sealed; to see it, put the service's keys in " + sealingVariable
	}
	rows = append(rows, []string{"last error", s.Error}, []string{"cause", s.Cause})
	if s.Request != nil {
		rows = append(rows, []string{"request", string(s.Request)})
	} else if s.HasRequest {
		rows = append(rows, []string{"request", "stored"})
	}
	return rows
}
