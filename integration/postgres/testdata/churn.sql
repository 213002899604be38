-- One table for each way of finding a row, and a function that changes them at random.
CREATE TABLE plain(id int PRIMARY KEY, u int, v int, big text);
ALTER TABLE plain ALTER big SET STORAGE EXTERNAL;
CREATE TABLE second_key (LIKE plain INCLUDING ALL, UNIQUE (u));
CREATE TABLE whole (LIKE plain INCLUDING ALL);
ALTER TABLE whole REPLICA IDENTITY FULL;
CREATE TABLE indexed (LIKE plain INCLUDING ALL);
ALTER TABLE indexed ALTER u SET NOT NULL, ADD CONSTRAINT by_u UNIQUE (u);
ALTER TABLE indexed REPLICA IDENTITY USING INDEX by_u;
CREATE TABLE keyless (LIKE plain INCLUDING STORAGE);
CREATE TABLE compound (LIKE plain INCLUDING STORAGE, PRIMARY KEY (v, id));
CREATE TABLE parted (LIKE plain INCLUDING ALL) PARTITION BY HASH (id);
CREATE TABLE parted0 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE parted1 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 1);

CREATE FUNCTION churned() RETURNS text[] LANGUAGE sql
	RETURN '{plain,second_key,whole,indexed,keyless,compound,parted}'::text[];

SELECT format('INSERT INTO %I SELECT g * 2, g * 2, 0, repeat(md5(g::text), CASE WHEN g %% 10 = 0 THEN 100 ELSE 4 END)
	FROM generate_series(1, 2000) g', name) FROM unnest(churned()) name \gexec

-- Keys are multiples of 200 more often than not, so that changes meet and chain.
CREATE FUNCTION some_key() RETURNS int LANGUAGE sql
	RETURN CASE WHEN random() < 0.8 THEN floor(random() * 22) * 200 - 200 ELSE floor(random() * 4200) - 100 END;

CREATE FUNCTION churn(seed float8) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	PERFORM setseed(seed);
	FOR step IN 0 .. floor(random() * 12) LOOP
		BEGIN
			EXECUTE format((ARRAY[
				'INSERT INTO %I VALUES ($1, $2, 0, repeat(md5($2::text), 100))',
				'INSERT INTO %I VALUES ($1, $2, 0, NULL)',
				'UPDATE %I SET v = v + 1 WHERE id = $1',
				'UPDATE %I SET v = v + 1 WHERE id BETWEEN $1 AND $1 + 20',
				'UPDATE %I SET id = $2 WHERE id = $1',
				'UPDATE %I SET id = $2 WHERE id = $1',
				'UPDATE %I SET u = $2 WHERE id = $1',
				'UPDATE %I SET big = repeat(md5($2::text), 100) WHERE id = $1',
				'DELETE FROM %I WHERE id = $1'
			])[1 + floor(random() * 9)], (churned())[1 + floor(random() * 7)]) USING some_key(), some_key();
		EXCEPTION WHEN unique_violation THEN
		END;
	END LOOP;
END $$;
