// Package provider is a small payment provider to run locally, and its client.
package provider

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
)

// A Charge is money that was taken.
type Charge struct {
	ID        string `json:"id"`
	Reference string `json:"reference"`
	Amount    int64  `json:"amount"`
}

// A Client calls the provider at URL.
type Client struct{ URL string }

// Charge takes money, once for each key.
func (c Client) Charge(ctx context.Context, key, reference string, amount int64) (Charge, error) {
	charge := Charge{Reference: reference, Amount: amount}
	body, err := json.Marshal(charge)
	if err != nil {
		return charge, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.URL+"/charges", bytes.NewReader(body))
	if err != nil {
		return charge, err
	}
	req.Header.Set("Idempotency-Key", key)
	res, err := http.DefaultClient.Do(req)
	if err != nil {
		return charge, err
	}
	defer res.Body.Close()
	if res.StatusCode != http.StatusOK {
		return charge, fmt.Errorf("the provider answered %s", res.Status)
	}
	err = json.NewDecoder(res.Body).Decode(&charge)
	return charge, err
}
