-- Each shape is a line "-- shape: NAME", a schema with rows, a line "-- change", and changes.

-- shape: keys swap and are used again
CREATE TABLE t(id int PRIMARY KEY, v text);
INSERT INTO t SELECT g, g FROM generate_series(1, 9) g;
-- change
BEGIN; UPDATE t SET id = 0 WHERE id = 1; UPDATE t SET id = 1 WHERE id = 2; UPDATE t SET id = 2 WHERE id = 0; COMMIT;
DELETE FROM t WHERE id = 3; INSERT INTO t VALUES (3, 'again'); UPDATE t SET id = 30 WHERE id = 3; INSERT INTO t VALUES (3, 'third');
INSERT INTO t VALUES (40, 'brief'); UPDATE t SET id = 41 WHERE id = 40; DELETE FROM t WHERE id = 41;
BEGIN; SAVEPOINT s; DELETE FROM t; ROLLBACK TO s; UPDATE t SET v = NULL WHERE id = 5; COMMIT;

-- shape: unique and exclusion constraints see the order of changes
CREATE TABLE t(id int PRIMARY KEY, u int UNIQUE);
CREATE TABLE e(id int PRIMARY KEY, r int4range, EXCLUDE USING gist (r WITH &&));
CREATE TABLE x(id int PRIMARY KEY, name text, live bool);
CREATE UNIQUE INDEX ON x(lower(name)) WHERE live;
INSERT INTO t VALUES (1, 1), (2, 2); INSERT INTO e VALUES (1, '[1,2)'), (2, '[2,3)'); INSERT INTO x VALUES (1, 'a', false), (2, 'A', true);
-- change
UPDATE t SET u = 0 WHERE id = 1; UPDATE t SET u = 1 WHERE id = 2; UPDATE t SET u = 2 WHERE id = 1;
UPDATE e SET r = '[8,9)' WHERE id = 1; UPDATE e SET r = '[1,2)' WHERE id = 2; UPDATE e SET r = '[2,3)' WHERE id = 1;
UPDATE x SET live = false WHERE id = 2; UPDATE x SET live = true WHERE id = 1;

-- shape: deferrable keys hold twins for a while
CREATE TABLE t(id int PRIMARY KEY DEFERRABLE, v text);
CREATE TABLE u(id int PRIMARY KEY, pos int UNIQUE DEFERRABLE INITIALLY DEFERRED);
INSERT INTO t SELECT g, g FROM generate_series(1, 9) g; INSERT INTO u SELECT g, g FROM generate_series(1, 9) g;
-- change
UPDATE t SET id = id + 1; UPDATE u SET pos = 10 - pos;

-- shape: keys that are equal but print differently
CREATE EXTENSION citext;
CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
CREATE TABLE n(k numeric PRIMARY KEY, v int); CREATE TABLE c(k citext PRIMARY KEY, v int);
CREATE TABLE f(k float8 PRIMARY KEY, v int); CREATE TABLE i(k interval PRIMARY KEY, v int);
CREATE TABLE l(k text COLLATE loose PRIMARY KEY, v int);
INSERT INTO n VALUES (1.0, 0); INSERT INTO c VALUES ('a', 0); INSERT INTO f VALUES (0, 0), ('NaN', 0);
INSERT INTO i VALUES ('1 day', 0); INSERT INTO l VALUES ('a', 0);
-- change
UPDATE n SET k = 1.00; UPDATE n SET v = 1; DELETE FROM n; INSERT INTO n VALUES (1.000, 2); UPDATE n SET k = 1;
UPDATE c SET k = 'A'; UPDATE c SET v = 1; DELETE FROM c; INSERT INTO c VALUES ('a', 2); UPDATE c SET k = 'A', v = 3;
UPDATE f SET k = '-0' WHERE k = 0; UPDATE f SET v = 1;
UPDATE i SET k = '24 hours'; UPDATE i SET v = 1;
UPDATE l SET k = 'A'; UPDATE l SET v = 1;

-- shape: rows without a key that are equal but print differently
CREATE EXTENSION citext;
CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
CREATE TABLE n(k numeric); CREATE TABLE c(k citext); CREATE TABLE b(k box); CREATE TABLE l(k text COLLATE loose);
CREATE TABLE s(k bpchar); CREATE TYPE two AS (a int, b int); CREATE TABLE r(k two);
INSERT INTO n VALUES (1.0), (1.00); INSERT INTO c VALUES ('a'), ('A'); INSERT INTO b VALUES ('(0,0),(1,4)'), ('(0,0),(2,2)');
INSERT INTO l VALUES ('a'), ('A'); INSERT INTO s VALUES ('a'), ('a '); INSERT INTO r VALUES (NULL), ('(,)');
-- change
DELETE FROM n WHERE ctid = '(0,2)'; DELETE FROM c WHERE ctid = '(0,2)'; DELETE FROM b WHERE ctid = '(0,2)';
DELETE FROM l WHERE ctid = '(0,2)'; DELETE FROM s WHERE ctid = '(0,2)'; DELETE FROM r WHERE ctid = '(0,2)';

-- shape: every replica identity
CREATE TABLE nothing(id int PRIMARY KEY, v int); ALTER TABLE nothing REPLICA IDENTITY NOTHING;
CREATE TABLE indexed(id int PRIMARY KEY, code text NOT NULL, v int); CREATE UNIQUE INDEX by_code ON indexed(code) INCLUDE (v);
ALTER TABLE indexed REPLICA IDENTITY USING INDEX by_code;
CREATE TABLE orphaned(code text NOT NULL, v int); CREATE UNIQUE INDEX gone ON orphaned(code);
ALTER TABLE orphaned REPLICA IDENTITY USING INDEX gone; DROP INDEX gone;
CREATE TABLE whole(id int PRIMARY KEY, j json, p point); ALTER TABLE whole REPLICA IDENTITY FULL;
CREATE TABLE nullable(code text UNIQUE, v int);
CREATE TABLE reversed(a int, b text, v int, PRIMARY KEY (b, a) INCLUDE (v));
INSERT INTO nothing VALUES (1, 0), (2, 0); INSERT INTO indexed VALUES (1, 'a', 0), (2, 'b', 0); INSERT INTO orphaned VALUES ('a', 0), ('a', 0);
INSERT INTO whole VALUES (1, '{ }', '(1,1)'); INSERT INTO nullable VALUES (NULL, 0), (NULL, 1); INSERT INTO reversed VALUES (1, 'a', NULL), (2, 'a', 0);
-- change
UPDATE nothing SET v = 1; DELETE FROM nothing WHERE id = 1;
UPDATE indexed SET id = id + 10; UPDATE indexed SET code = 'c', v = NULL WHERE code = 'a'; DELETE FROM indexed WHERE code = 'b';
UPDATE orphaned SET v = 1 WHERE ctid = '(0,1)'; UPDATE whole SET id = 2; UPDATE whole SET j = '[]';
UPDATE nullable SET v = 5 WHERE v = 1; UPDATE reversed SET v = 7 WHERE a = 1; DELETE FROM reversed WHERE a = 2;

-- shape: unchanged TOAST through chains of changes
CREATE TABLE t(id int PRIMARY KEY, n int, a text NOT NULL, b text); ALTER TABLE t ALTER a SET STORAGE EXTERNAL, ALTER b SET STORAGE EXTERNAL;
CREATE TABLE keyless (LIKE t INCLUDING STORAGE);
CREATE TABLE bigkey(k text PRIMARY KEY, n int); ALTER TABLE bigkey ALTER k SET STORAGE EXTERNAL;
INSERT INTO t SELECT g, 0, repeat('a' || g, 3000), repeat('b' || g, 3000) FROM generate_series(1, 5) g;
INSERT INTO keyless TABLE t; INSERT INTO bigkey VALUES (repeat('k', 2400), 0), (repeat('l', 2400), 0);
-- change
UPDATE t SET a = repeat('x', 9000) WHERE id = 1; UPDATE t SET n = 1 WHERE id = 1; UPDATE t SET id = 11 WHERE id = 1; UPDATE t SET id = 12 WHERE id = 11;
UPDATE t SET id = 0 WHERE id = 2; UPDATE t SET id = 2 WHERE id = 3; UPDATE t SET id = 3 WHERE id = 0;
DELETE FROM t WHERE id = 4; UPDATE t SET id = 4 WHERE id = 5; UPDATE t SET b = NULL WHERE id = 4;
INSERT INTO t VALUES (6, 0, repeat('y', 9000), repeat('z', 9000)); UPDATE t SET n = 2 WHERE id = 6;
UPDATE keyless SET n = 1; UPDATE keyless SET a = repeat('x', 9000) WHERE id = 1; DELETE FROM keyless WHERE id = 2;
UPDATE bigkey SET n = 1; DELETE FROM bigkey WHERE k LIKE 'l%';

-- shape: inheritance keeps rows in their own tables
CREATE TABLE parent(id int PRIMARY KEY, v text); CREATE TABLE child(extra int) INHERITS (parent);
CREATE TABLE loose(v text); CREATE TABLE loose_child() INHERITS (loose);
INSERT INTO parent VALUES (1, 'p'), (2, 'p'); INSERT INTO child VALUES (1, 'c', 0), (2, 'c', 0);
INSERT INTO loose VALUES ('a'); INSERT INTO loose_child VALUES ('a');
-- change
UPDATE ONLY parent SET v = 'q' WHERE id = 1; DELETE FROM ONLY parent WHERE id = 2; UPDATE child SET extra = 1;
DELETE FROM ONLY loose; TRUNCATE ONLY parent; INSERT INTO parent VALUES (3, 'r');

-- shape: partitions of partitions with and without keys
CREATE TABLE t(id int, kind text, v int) PARTITION BY LIST (kind);
CREATE TABLE a PARTITION OF t FOR VALUES IN ('a') PARTITION BY HASH (id);
CREATE TABLE a0 PARTITION OF a FOR VALUES WITH (MODULUS 2, REMAINDER 0); CREATE TABLE a1 PARTITION OF a FOR VALUES WITH (MODULUS 2, REMAINDER 1);
CREATE TABLE rest(v int, gone int, kind text, id int PRIMARY KEY); ALTER TABLE rest DROP gone; ALTER TABLE t ATTACH PARTITION rest DEFAULT;
CREATE INDEX ON t(v); CREATE TABLE childless(id int PRIMARY KEY) PARTITION BY RANGE (id);
INSERT INTO t SELECT g, chr(97 + g % 2), 0 FROM generate_series(1, 20) g;
-- change
UPDATE t SET kind = 'b' WHERE id = 2; UPDATE t SET kind = 'a' WHERE id = 3; UPDATE t SET v = 1, id = id + 100; TRUNCATE a0; DELETE FROM t WHERE id = 105;

-- shape: truncation amid other changes
CREATE TABLE a(id serial PRIMARY KEY); CREATE TABLE b(id int REFERENCES a ON DELETE CASCADE ON UPDATE CASCADE); CREATE TABLE c(id int);
INSERT INTO a SELECT generate_series(1, 5); INSERT INTO b TABLE a; INSERT INTO c TABLE a;
-- change
INSERT INTO a VALUES (6); TRUNCATE a, b RESTART IDENTITY; INSERT INTO a VALUES (DEFAULT), (DEFAULT), (6); INSERT INTO b TABLE a;
DELETE FROM a WHERE id = 1; UPDATE a SET id = 7 WHERE id = 2; TRUNCATE b; INSERT INTO b VALUES (6);
BEGIN; INSERT INTO c VALUES (9); TRUNCATE c; INSERT INTO c VALUES (9); COMMIT;

-- shape: rules and triggers of every mode act only on the primary
CREATE TABLE t(id int PRIMARY KEY, v int); CREATE TABLE log(what text);
CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO public.log VALUES (TG_NAME); RETURN NEW; END';
CREATE FUNCTION bump() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.v = NEW.v + 1; RETURN NEW; END';
CREATE TRIGGER always AFTER INSERT OR UPDATE ON t FOR EACH ROW EXECUTE FUNCTION note(); ALTER TABLE t ENABLE ALWAYS TRIGGER always;
CREATE TRIGGER replica BEFORE INSERT OR UPDATE ON t FOR EACH ROW EXECUTE FUNCTION bump(); ALTER TABLE t ENABLE REPLICA TRIGGER replica;
CREATE TRIGGER once AFTER UPDATE OR TRUNCATE ON t EXECUTE FUNCTION note();
CREATE RULE noted AS ON DELETE TO t DO ALSO INSERT INTO log VALUES ('rule');
INSERT INTO t VALUES (1, 0);
-- change
INSERT INTO t VALUES (2, 0); UPDATE t SET v = 5; DELETE FROM t WHERE id = 1;

-- shape: generated columns in and out of the key
CREATE TABLE keyed(n int, id int GENERATED ALWAYS AS (n * 2) STORED PRIMARY KEY, v text);
CREATE TABLE keyless(n int, twice int GENERATED ALWAYS AS (n * 2) STORED);
CREATE TABLE counted(k text PRIMARY KEY, seq int GENERATED ALWAYS AS IDENTITY, v int);
CREATE TABLE constant(one int GENERATED ALWAYS AS (1) STORED);
INSERT INTO keyed(n) VALUES (1), (2); INSERT INTO keyless VALUES (1), (2); INSERT INTO counted(k) VALUES ('a'), ('b'); INSERT INTO constant DEFAULT VALUES;
-- change
UPDATE keyed SET v = 'x'; UPDATE keyed SET n = 5 WHERE n = 1; DELETE FROM keyed WHERE n = 2;
UPDATE keyless SET n = 5 WHERE n = 1; DELETE FROM keyless WHERE n = 2;
UPDATE counted SET v = 1; UPDATE counted SET seq = DEFAULT WHERE k = 'a'; INSERT INTO constant DEFAULT VALUES;

-- shape: tables with no column, only a key, or very many columns
CREATE TABLE bare(); CREATE TABLE just_key(a int, b int, PRIMARY KEY (a, b));
SELECT format('CREATE TABLE wide(id int PRIMARY KEY, %s)', string_agg(format('c%s smallint', g), ', ')) FROM generate_series(1, 1599) g \gexec
SELECT format('INSERT INTO wide VALUES (1, %s)', string_agg(g::text, ', ')) FROM generate_series(1, 1599) g \gexec
INSERT INTO bare SELECT FROM generate_series(1, 3); INSERT INTO just_key VALUES (1, 1);
-- change
INSERT INTO bare DEFAULT VALUES; UPDATE just_key SET a = a; UPDATE just_key SET b = 2;
SELECT format('INSERT INTO wide SELECT generate_series(2, 100), %s', string_agg(g::text, ', ')) FROM generate_series(1, 1599) g \gexec
UPDATE wide SET c1599 = 0;

-- shape: types of every kind
CREATE EXTENSION hstore; CREATE EXTENSION ltree; CREATE EXTENSION isn; CREATE EXTENSION seg;
CREATE TYPE mood AS ENUM ('low', 'high'); CREATE DOMAIN short AS varchar(3) NOT NULL; CREATE TYPE both_ AS (m mood, s text[]);
CREATE TYPE span AS RANGE (subtype = float8); CREATE DOMAIN ints AS int[];
CREATE TABLE t(id int PRIMARY KEY, m mood[], d short, ds short[], c both_, cs both_[], r span, mr span_multirange, a int[], di ints, h hstore, l ltree,
	i isbn, sg seg, cash money, ch char(4), one "char", bits bit(3), vb varbit, x xml, j json, jb jsonb, jp jsonpath, tv tsvector, tq tsquery, net inet,
	acl aclitem, rc regclass, rt regtype[], cfg regconfig, nm name, tz timetz, n numeric(5, 2), iv interval year to month, v2 int2vector);
CREATE TABLE keyless (LIKE t);
INSERT INTO t VALUES (1, '{low,NULL}', 'abc', '{a}', '(high,"{a,""b c""}")', '{"(low,)",NULL}', '[0.1,0.3)', '{[1,2),[3,4)}', '[2:3][0:1]={{1,2},{3,NULL}}', '{}',
	'a=>NULL', 'a.b', '978-0-393-04002-9', '1 .. 2', 12.34, 'a', '\351', '101', '', 'a<b/>', '{"a":1, "a":"\u0000"}', '1.50', '$.a', 'a:1A', '!a', '10.0.0.1/8',
	'postgres=r/postgres', 'keyless', '{mood}', 'english', 'n', '10:00+05:30', 1.5, '1-2', '1 2');
INSERT INTO t(id, d) VALUES (2, ''); INSERT INTO keyless TABLE t;
-- change
INSERT INTO keyless TABLE t; UPDATE keyless SET id = id + 10 WHERE ctid IN ('(0,1)', '(0,2)');
INSERT INTO t SELECT * FROM keyless WHERE id > 10; UPDATE t SET id = id + 100 WHERE id % 10 = 1; UPDATE t SET n = 2; DELETE FROM t WHERE id = 2;

-- shape: keys of unusual types
CREATE EXTENSION ltree; CREATE TYPE mood AS ENUM ('low', 'high'); CREATE TYPE two AS (a int, b text); CREATE DOMAIN code AS char(3);
CREATE TABLE t(m mood, a int[], c two, l ltree, d code, b bit(2), j jsonb, r int4range, v int, PRIMARY KEY (m, a, c, l, d, b, j, r));
INSERT INTO t VALUES ('low', '{1,NULL}', '(1,)', 'a.b', 'ab', '10', '{}', 'empty', 0), ('high', '{}', '(,)', 'a', 'abc', '01', 'null', '(,)', 0);
-- change
UPDATE t SET v = 1; UPDATE t SET a = '{{2}}' WHERE m = 'low'; DELETE FROM t WHERE m = 'high';

-- shape: rows that break constraints which are not valid
CREATE DOMAIN amount AS int; CREATE TABLE parent(id int PRIMARY KEY); CREATE TABLE t(id int PRIMARY KEY, v int, parent int, a amount);
INSERT INTO t VALUES (1, -1, 9, -1), (2, -1, 9, -1);
ALTER TABLE t ADD CHECK (v > 0) NOT VALID, ADD FOREIGN KEY (parent) REFERENCES parent NOT VALID;
ALTER DOMAIN amount ADD CHECK (VALUE > 0) NOT VALID;
-- change
INSERT INTO t VALUES (3, 1, NULL, 1); DELETE FROM t WHERE id = 1; UPDATE t SET v = 1, a = 1 WHERE id = 2;

-- shape: columns that were added with a default
CREATE TABLE t(id int); INSERT INTO t VALUES (1), (2); ALTER TABLE t ADD v int DEFAULT 7; ALTER TABLE t ALTER v SET DEFAULT 8;
-- change
UPDATE t SET id = 3 WHERE id = 1; DELETE FROM t WHERE id = 2; INSERT INTO t VALUES (4, NULL);

-- shape: names that collide with those in generated statements
CREATE SCHEMA "a b"; CREATE TABLE "a b"."$$ %s %I '"("$1" int PRIMARY KEY, "%" text, "a\b" int, "line
break" int);
CREATE TABLE t(t int PRIMARY KEY, s int, r int, v int, u int, c0 int, c1 int, k0 int, n int, excluded int, "found" int, "new" int, "rows" int);
CREATE TABLE s(t int, s int, r int, v int, u int, c0 int, c1 int, k0 int, n int, excluded int, "found" int, "new" int, "rows" int);
CREATE TABLE aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa1(é int PRIMARY KEY);
CREATE TABLE aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa2(é int PRIMARY KEY);
INSERT INTO "a b"."$$ %s %I '" VALUES (1, '', 0, 0); INSERT INTO t VALUES (1), (2); INSERT INTO s TABLE t;
-- change
UPDATE "a b"."$$ %s %I '" SET "%" = '%'; UPDATE t SET s = 1; DELETE FROM t WHERE t = 1; UPDATE s SET s = 1; DELETE FROM s WHERE t = 1;
INSERT INTO aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa1 VALUES (1);
INSERT INTO aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa2 VALUES (2);

-- shape: sequences of every kind
CREATE SEQUENCE down INCREMENT -1; CREATE SEQUENCE cached CACHE 50; CREATE SEQUENCE unused; CREATE SEQUENCE full_ AS smallint START 32766;
CREATE TABLE t(id bigserial PRIMARY KEY); SELECT nextval('down');
-- change
SELECT nextval('down'), nextval('down'), nextval('cached'), nextval('full_'), nextval('full_'), setval('t_id_seq', 5000000000);

-- shape: objects that depend on each other in awkward ways
CREATE TABLE t(id int PRIMARY KEY, v text);
CREATE VIEW grouped AS SELECT id, v FROM t GROUP BY id;
CREATE FUNCTION rows_of() RETURNS SETOF t LANGUAGE sql BEGIN ATOMIC SELECT * FROM t; END;
CREATE FUNCTION tricky() RETURNS text LANGUAGE sql AS $f$ SELECT '
\connect other
-- Name: x; Type: INDEX; Schema: public; Owner: postgres
SET transaction_timeout = 0;
CREATE INDEX x ON t(v);
' $f$;
CREATE TABLE nested(id int PRIMARY KEY, inner_row t);
CREATE STATISTICS stats ON id, v FROM t; COMMENT ON TABLE t IS 'it''s; a table'; COMMENT ON INDEX t_pkey IS 'key'; ALTER TABLE t CLUSTER ON t_pkey;
ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY; CREATE POLICY none ON t USING (false);
CREATE MATERIALIZED VIEW never AS TABLE t WITH NO DATA;
INSERT INTO t VALUES (1, 'a'); INSERT INTO nested SELECT 1, t FROM t;
-- change
INSERT INTO t VALUES (2, 'b'); UPDATE t SET v = 'c'; UPDATE nested SET inner_row.v = 'd';

-- shape: maintenance that changes no schema
CREATE TABLE t(id int PRIMARY KEY, v text); CREATE TABLE keyless(v int); CREATE MATERIALIZED VIEW m AS TABLE t;
ALTER TABLE t CLUSTER ON t_pkey; INSERT INTO t VALUES (1, 'a'); INSERT INTO keyless VALUES (1);
-- change
VACUUM FULL; ANALYZE; CLUSTER t USING t_pkey; REINDEX TABLE CONCURRENTLY t; REFRESH MATERIALIZED VIEW m;
CREATE TEMP TABLE scratch(id serial PRIMARY KEY); INSERT INTO scratch DEFAULT VALUES;
BEGIN; ALTER TABLE t ADD x int; INSERT INTO t VALUES (5, '', 1); ROLLBACK;
UPDATE t SET v = 'b'; UPDATE keyless SET v = 2;

-- shape: messages that any role can put in the stream
CREATE TABLE t(id int PRIMARY KEY);
-- change
SELECT pg_logical_emit_message(transactional, prefix, 'DROP TABLE t') FROM unnest('{t,f}'::bool[]) transactional, unnest('{replagent,x}'::text[]) prefix;
INSERT INTO t VALUES (1);

-- shape: a value that its domain would no longer accept
CREATE DOMAIN amount AS int; CREATE TABLE t(id int PRIMARY KEY, a amount, v int); CREATE TABLE keyless(a amount);
INSERT INTO t VALUES (1, -1, 0); INSERT INTO keyless VALUES (-1);
ALTER DOMAIN amount ADD CHECK (VALUE > 0) NOT VALID;
-- change
UPDATE t SET v = 1; DELETE FROM keyless;

-- shape: checks that read other tables or the clock
CREATE TABLE zones(name text PRIMARY KEY);
CREATE FUNCTION known(text) RETURNS bool LANGUAGE sql AS 'SELECT EXISTS (SELECT FROM public.zones WHERE name = $1)';
CREATE TABLE a(zone text PRIMARY KEY CHECK (known(zone)));
CREATE TABLE offers(id int PRIMARY KEY, ends timestamptz CHECK (ends >= now()));
INSERT INTO zones VALUES ('north'); INSERT INTO a VALUES ('north'); INSERT INTO offers VALUES (1, now());
-- change
DELETE FROM a; INSERT INTO zones VALUES ('south'); INSERT INTO a VALUES ('south'); INSERT INTO offers VALUES (2, now());

-- shape: unique values that are computed or null
CREATE TABLE t(id int PRIMARY KEY, n int, twice int GENERATED ALWAYS AS (n * 2) STORED UNIQUE);
CREATE TABLE u(id int PRIMARY KEY, n int UNIQUE NULLS NOT DISTINCT); CREATE TABLE one(id int PRIMARY KEY, live bool);
CREATE UNIQUE INDEX ON one((true)) WHERE live;
INSERT INTO t VALUES (1, 1), (2, 2); INSERT INTO u VALUES (1, 1), (2, NULL); INSERT INTO one VALUES (1, false), (2, true);
-- change
UPDATE t SET n = 0 WHERE id = 1; UPDATE t SET n = 1 WHERE id = 2; UPDATE t SET n = 2 WHERE id = 1;
UPDATE u SET n = 2 WHERE id = 2; UPDATE u SET n = NULL WHERE id = 1; UPDATE one SET live = false; UPDATE one SET live = true WHERE id = 1;

-- shape: foreign tables alone and as partitions
CREATE EXTENSION file_fdw; CREATE SERVER files FOREIGN DATA WRAPPER file_fdw; CREATE USER MAPPING FOR PUBLIC SERVER files;
CREATE TABLE t(id int) PARTITION BY LIST (id); CREATE TABLE near PARTITION OF t DEFAULT;
CREATE FOREIGN TABLE far PARTITION OF t FOR VALUES IN (9) SERVER files OPTIONS (filename 'absent.csv');
INSERT INTO t VALUES (1);
-- change
UPDATE near SET id = 2;

-- shape: extensions and functions off the usual search path
CREATE SCHEMA app; SET search_path = app; CREATE EXTENSION pg_trgm; CREATE EXTENSION citext; CREATE EXTENSION unaccent;
CREATE FUNCTION plain(text) RETURNS text IMMUTABLE LANGUAGE sql AS $$ SELECT app.unaccent('app.unaccent', $1) $$;
CREATE TABLE t(id citext PRIMARY KEY, v text, g text GENERATED ALWAYS AS (plain(v)) STORED); CREATE INDEX ON t USING gin (plain(v) gin_trgm_ops);
CREATE TYPE two AS (a int, b xml); CREATE TABLE typed OF two (PRIMARY KEY (a));
INSERT INTO t VALUES ('a', 'é'); INSERT INTO typed VALUES (1, '<?xml version="1.0" encoding="latin1"?><a>é</a>');
-- change
UPDATE app.t SET v = 'ü'; UPDATE app.typed SET a = 2; INSERT INTO app.typed VALUES (3, E'<?xml version="1.0" standalone="yes"?>\n<a/>');
