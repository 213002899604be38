-- +goose Up
CREATE TYPE plan AS ENUM ('free', 'paid');
ALTER TABLE accounts ALTER plan DROP DEFAULT, ALTER plan TYPE plan USING plan::plan, ALTER plan SET DEFAULT 'free';
CREATE TABLE invoices(id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, account int NOT NULL REFERENCES accounts);
-- +goose StatementBegin
CREATE FUNCTION bill() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
	INSERT INTO invoices(account) VALUES (NEW.id);
	RETURN NEW;
END $$;
-- +goose StatementEnd
CREATE TRIGGER billed AFTER UPDATE OF plan ON accounts FOR EACH ROW EXECUTE FUNCTION bill();
UPDATE accounts SET plan = 'paid' WHERE id % 7 = 0;

-- +goose Down
DROP FUNCTION bill CASCADE;
DROP TABLE invoices;
ALTER TABLE accounts ALTER plan DROP DEFAULT, ALTER plan TYPE text, ALTER plan SET DEFAULT 'free';
DROP TYPE plan;
