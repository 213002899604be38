-- evolve makes a few random changes of schema and rows in the schema app. Those
-- that make no sense for the tables at hand fail, and are rolled back.
CREATE SCHEMA app;
CREATE TYPE app.mood AS ENUM ('a', 'b');
CREATE TABLE app.parted(id int NOT NULL, c0 text) PARTITION BY LIST ((id % 4));
CREATE TABLE app.t0(id int PRIMARY KEY, c0 text);
CREATE TABLE app.t1(id int NOT NULL, c0 text);
INSERT INTO app.t0 SELECT g, md5(g::text) FROM generate_series(1, 3000) g;
INSERT INTO app.t1 SELECT g * 4, g FROM generate_series(1, 50) g;
CREATE TABLE changes_made(statement text);

CREATE FUNCTION one_of(VARIADIC choices text[]) RETURNS text LANGUAGE sql
	RETURN choices[1 + floor(random() * cardinality(choices))];

CREATE FUNCTION evolve(seed float8) RETURNS void LANGUAGE plpgsql SET search_path = app, public AS $$
DECLARE
	statement text;
BEGIN
	PERFORM setseed(seed);
	FOR step IN 0 .. floor(random() * 8) LOOP
		-- 1 and 2 are tables, 3 and 4 columns, 5 a number, 6 a type.
		statement := format(CASE WHEN random() < 0.5 THEN one_of(
			'INSERT INTO %1$s(id) SELECT %5$s + g * 100 FROM generate_series(0, 5) g',
			'INSERT INTO parted(id) VALUES (%5$s)',
			'UPDATE %1$s SET %3$s = (%5$s)::text::%6$s WHERE id %% 7 = %5$s %% 7',
			'UPDATE %1$s SET %3$s = DEFAULT WHERE id < %5$s',
			'UPDATE %1$s SET id = id + 4000 WHERE id %% 100 = %5$s',
			'DELETE FROM %1$s WHERE id %% 100 = %5$s'
		) ELSE one_of(
			'CREATE TABLE %1$s(id int PRIMARY KEY, %3$s %6$s)',
			'CREATE TABLE %1$s(id int, %3$s serial)',
			'CREATE TABLE %1$s AS SELECT *, random() AS %3$s FROM %2$s',
			'CREATE TABLE %1$s PARTITION OF parted FOR VALUES IN (%5$s %% 4)',
			'ALTER TABLE parted ATTACH PARTITION %1$s FOR VALUES IN (%5$s %% 4)',
			'ALTER TABLE parted DETACH PARTITION %1$s',
			'ALTER TABLE parted ADD %3$s %6$s', 'ALTER TABLE parted DROP %3$s CASCADE',
			'DROP TABLE %1$s CASCADE', 'TRUNCATE %1$s CASCADE', 'ALTER TABLE %1$s RENAME TO %2$s',
			'ALTER TABLE %1$s ADD %3$s %6$s', 'ALTER TABLE %1$s ADD %3$s %6$s DEFAULT ''%5$s''',
			'ALTER TABLE %1$s ADD %3$s int DEFAULT random() * 100', 'ALTER TABLE %1$s ADD %3$s text DEFAULT now()',
			'ALTER TABLE %1$s ADD %3$s int GENERATED ALWAYS AS (id + %5$s) STORED',
			'ALTER TABLE %1$s ADD %3$s mood DEFAULT ''a''', 'ALTER TYPE mood ADD VALUE ''%5$s''',
			'ALTER TABLE %1$s DROP %3$s CASCADE', 'ALTER TABLE %1$s RENAME %3$s TO %4$s',
			'ALTER TABLE %1$s ALTER %3$s TYPE %6$s', 'ALTER TABLE %1$s ALTER %3$s TYPE %6$s USING floor(random() * 100)',
			'ALTER TABLE %1$s ALTER %3$s SET DEFAULT ''%5$s''', 'ALTER TABLE %1$s ALTER %3$s SET NOT NULL', 'ALTER TABLE %1$s ALTER %3$s DROP NOT NULL',
			'ALTER TABLE %1$s ADD PRIMARY KEY (id)', 'ALTER TABLE %1$s DROP CONSTRAINT %1$s_pkey CASCADE',
			'ALTER TABLE %1$s ADD UNIQUE (id, %3$s)', 'ALTER TABLE %1$s ADD CHECK (id <> -%5$s)',
			'ALTER TABLE %1$s ADD FOREIGN KEY (id) REFERENCES %2$s ON DELETE CASCADE ON UPDATE CASCADE',
			'CREATE INDEX i_%3$s ON %1$s(%4$s)', 'DROP INDEX i_%3$s',
			'CREATE VIEW v_%3$s AS TABLE %1$s', 'DROP VIEW v_%3$s',
			'GRANT SELECT (%3$s) ON %1$s TO PUBLIC', 'COMMENT ON TABLE %1$s IS ''%5$s'''
		) END, 't' || floor(random() * 5), 't' || floor(random() * 5), 'c' || floor(random() * 4), 'c' || floor(random() * 4),
			floor(random() * 100), one_of('int', 'bigint', 'text', 'numeric', 'varchar(40)'));
		BEGIN
			EXECUTE statement;
			IF random() < 0.1 THEN
				RAISE 'changed my mind';
			END IF;
			INSERT INTO changes_made VALUES (statement);
		EXCEPTION WHEN syntax_error_or_access_rule_violation OR integrity_constraint_violation OR data_exception OR feature_not_supported
			OR dependent_objects_still_exist OR object_in_use OR object_not_in_prerequisite_state OR raise_exception THEN
		END;
	END LOOP;
END $$;
