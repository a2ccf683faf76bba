CREATE TABLE IF NOT EXISTS orders (
    id         INTEGER PRIMARY KEY,
    tenant     TEXT NOT NULL,
    product_id TEXT NOT NULL,
    amount     INTEGER NOT NULL
);
