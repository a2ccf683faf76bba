// Package jobs holds one method under each of the policies that the benchmarks of
// background work compare.
package jobs

import "context"

//go:generate go tool idemgen

// A Job is a request. Its number lets a benchmark count how often it has run.
type Job struct {
	Number int    `json:"number"`
	Note   string `json:"note,omitempty"`
	Lines  []Line `json:"lines,omitempty"`
}

// A Line gives a job its size.
type Line struct {
	ProductID string `json:"product_id"`
	Amount    int64  `json:"amount"`
}

// A Receipt is a job's result.
type Receipt struct {
	Number int `json:"number"`
}

// Work is the effect of a job.
type Work func(number int)

func (w Work) do(job Job) (Receipt, error) {
	w(job.Number)
	return Receipt{job.Number}, nil
}

// Rerun waits for a retry after a crash.
//
//idempotent:scope=tenant unknown=rerun
func (w Work) Rerun(_ context.Context, job Job) (Receipt, error) { return w.do(job) }

// Resume does not wait for one.
//
//idempotent:scope=tenant unknown=resume
func (w Work) Resume(_ context.Context, job Job) (Receipt, error) { return w.do(job) }

// Async always runs in the background.
//
//idempotent:scope=tenant async=true
func (w Work) Async(_ context.Context, job Job) (Receipt, error) { return w.do(job) }
