-- +goose NO TRANSACTION
-- +goose Up
CREATE UNIQUE INDEX CONCURRENTLY accounts_by_token ON accounts(token);
CREATE INDEX CONCURRENTLY visits_by_time ON visits(at);

-- +goose Down
DROP INDEX CONCURRENTLY accounts_by_token;
DROP INDEX CONCURRENTLY visits_by_time;
