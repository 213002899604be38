-- +goose Up
ALTER TABLE accounts ADD given text, ADD family text, ADD token uuid NOT NULL DEFAULT gen_random_uuid();
UPDATE accounts SET given = split_part(name, ' ', 1), family = split_part(name, ' ', 2);
ALTER TABLE accounts DROP name, ALTER given SET NOT NULL;
ALTER TABLE visits ADD at timestamptz NOT NULL DEFAULT now();

-- +goose Down
ALTER TABLE visits DROP at;
ALTER TABLE accounts ADD name text;
UPDATE accounts SET name = given || ' ' || family;
ALTER TABLE accounts DROP given, DROP family, DROP token, ALTER name SET NOT NULL;
