-- name: InsertOrder :one
INSERT INTO orders (tenant, product_id, amount) VALUES (?, ?, ?) RETURNING id;

-- name: CountOrders :one
SELECT count(*) FROM orders;
