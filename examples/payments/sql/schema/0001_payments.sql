CREATE TABLE IF NOT EXISTS payments (
    id        bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    invoice   text NOT NULL,
    amount    bigint NOT NULL,
    charge_id text NOT NULL
);
