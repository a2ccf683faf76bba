package chaos

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"sync"
)

// A Provider is a fake payment provider. It lives in the test's process, so its
// ledger outlasts every crash.
type Provider struct {
	// LosesReplies makes it fail after half of the first charges that carry a key,
	// so that many payments need a second attempt.
	LosesReplies bool

	mu     sync.Mutex
	ledger []Run
	byKey  map[string]charge
	uses   []KeyUse
}

// A KeyUse is a request to the provider that carried a key.
type KeyUse struct {
	Key     string
	Run     *Run   // nil for a look-up
	Version string // of the server that asked, which ends its [ProviderURL] with it
}

// A chargeRequest with no run only looks its key up.
type chargeRequest struct {
	Key string
	Run *Run
}

type charge struct {
	Run      int64 // zero if there is none
	Declined bool
}

func (c charge) receipt(run Run) (Receipt, error) {
	if c.Declined {
		return Receipt{}, run.declined()
	}
	return Receipt{Run: run, Charge: c.Run}, nil
}

func (p *Provider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var req chargeRequest
	if err := json.NewDecoder(r.Body).Decode(&req); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	c, isNew := p.charge(req, r.URL.Path[1:])
	if isNew && req.Key != "" && p.LosesReplies && oneIn(2) {
		w.WriteHeader(http.StatusBadGateway)
		return
	}
	_ = json.NewEncoder(w).Encode(c) // the caller may have been killed
}

func (p *Provider) charge(req chargeRequest, version string) (c charge, isNew bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if req.Key != "" {
		p.uses = append(p.uses, KeyUse{req.Key, req.Run, version})
	}
	if c, ok := p.byKey[req.Key]; ok || req.Run == nil {
		return c, false
	}
	c = charge{Run: req.Run.ID, Declined: oneIn(20)}
	if !c.Declined {
		p.ledger = append(p.ledger, *req.Run)
	}
	if p.byKey == nil {
		p.byKey = map[string]charge{}
	}
	if req.Key != "" {
		p.byKey[req.Key] = c
	}
	return c, true
}

// KeyUses returns every request that carried a key.
func (p *Provider) KeyUses() []KeyUse {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.uses)
}

// Ledger returns the runs whose charges were accepted.
func (p *Provider) Ledger() []Run {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.ledger)
}

// A ProviderURL is where a [Provider] is served.
type ProviderURL string

var providerClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 8}}

func (url ProviderURL) ask(ctx context.Context, req chargeRequest) (c charge, err error) {
	body, _ := json.Marshal(req) // strings and integers
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, string(url), bytes.NewReader(body))
	if err != nil {
		return c, err
	}
	res, err := providerClient.Do(r)
	if err != nil {
		return c, err
	}
	defer res.Body.Close()
	err = json.NewDecoder(res.Body).Decode(&c)
	return c, err
}
