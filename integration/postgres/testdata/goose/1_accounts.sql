-- +goose Up
CREATE TABLE accounts(id serial PRIMARY KEY, name text NOT NULL, plan text NOT NULL DEFAULT 'free');
INSERT INTO accounts(name) SELECT 'First' || g || ' Last' || g FROM generate_series(1, 500) g;

-- +goose Down
DROP TABLE accounts;
