-- name: AddOrder :exec
INSERT INTO orders (item) VALUES (sqlc.arg(item));
