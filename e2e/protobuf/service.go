// Package protobuf tests generated messages of both APIs as requests and results.
package protobuf

import (
	"context"

	"github.com/idemgen/idemgen/e2e/protobuf/opaquepb"
	"github.com/idemgen/idemgen/e2e/protobuf/openpb"
)

//go:generate go tool idemgen -client -openapi openapi.json

// A Service returns what it is given, and counts its runs.
type Service struct{ Runs int }

// A Batch has messages inside a Go struct.
type Batch struct {
	Shop     string                    `json:"shop" path:"shop"`
	Count    int64                     `json:"count,string"`
	First    *opaquepb.Order           `json:"first,omitempty"`
	Receipts []*openpb.Receipt         `json:"receipts"`
	ByName   map[string]*opaquepb.Item `json:"by_name,omitempty"`
	Next     *Batch                    `json:"next,omitempty"`
}

// Place takes an Opaque message.
//
//idempotent:scope=global route="POST /orders"
func (s *Service) Place(_ context.Context, req *opaquepb.Order) (*opaquepb.Order, error) {
	s.Runs++
	return req, nil
}

// Amend names the fields of an Opaque message.
//
//idempotent:scope=tenant:Tenant keyfield=RequestId label=Item.Sku hash=TotalAmount,Item.Sku,Payment
func (s *Service) Amend(_ context.Context, req *opaquepb.Order) (*opaquepb.Item, error) {
	s.Runs++
	return req.GetItem(), nil
}

// Print takes a message of the open API.
//
//idempotent:op=print scope=global route="POST /receipts"
func (s *Service) Print(_ context.Context, req *openpb.Receipt) (*openpb.Receipt, error) {
	s.Runs++
	return req, nil
}

// Import takes messages inside a Go struct.
//
//idempotent:scope=global route="POST /shops/{shop}/batches"
func (s *Service) Import(_ context.Context, req Batch) (Batch, error) {
	s.Runs++
	return req, nil
}
