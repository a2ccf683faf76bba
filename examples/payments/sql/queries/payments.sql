-- name: InsertPayment :one
INSERT INTO payments (invoice, amount, charge_id) VALUES ($1, $2, $3) RETURNING id;

-- name: CountPayments :one
SELECT count(*) FROM payments;
