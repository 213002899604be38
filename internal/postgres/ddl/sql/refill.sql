-- Sends the rows that no slot carries, and that no standby could compute again: those of a table
-- that was rewritten, of a materialized view, and of an extension's tables after its script.

-- A table's name and columns, as each entry with its rows begins.
CREATE OR REPLACE FUNCTION replagent.header(relation oid) RETURNS text LANGUAGE sql AS $$
  SELECT concat(ROW(n.nspname, c.relname), string_agg(ROW(attname, atttypid, atttypmod)::text, '' ORDER BY attnum) FILTER (WHERE attnum > 0), E'\n')
  FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  LEFT JOIN pg_attribute ON attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
  WHERE c.oid = relation GROUP BY n.nspname, c.relname
$$;

-- Sends all of a table's rows, which the transaction has locked.
CREATE OR REPLACE FUNCTION replagent.send_rows(relation oid) RETURNS void LANGUAGE plpgsql
SET constraint_exclusion = off SET row_security = off SET enable_seqscan = on AS $$
DECLARE
  header text := replagent.header(relation);
  list text;
  reading refcursor;
  line text;
  lines text[];
  size int8 := 0;
  measured oid[] := ARRAY(SELECT oid FROM pg_statistic_ext WHERE stxrelid = relation AND stxexprs IS NOT NULL);
  coded bool := measured <> '{}' OR EXISTS (SELECT FROM pg_index WHERE indrelid = relation AND (indexprs IS NOT NULL OR indpred IS NOT NULL));
  indexed bool;
BEGIN
  SELECT string_agg('t.' || quote_ident(attname), ', ' ORDER BY attnum), c.relhasindex INTO list, indexed
  FROM pg_class c LEFT JOIN pg_attribute ON attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
  WHERE c.oid = relation GROUP BY c.relhasindex;
  -- Planning would evaluate the constant parts of the owner's expressions, with this function's rights.
  -- So they are hidden from the planner, in a state of the catalog that nobody else ever sees.
  IF coded THEN
    UPDATE pg_statistic_ext SET stxrelid = 0 WHERE oid = ANY (measured);
    UPDATE pg_class SET relhasindex = false WHERE oid = relation;
  END IF;
  OPEN reading NO SCROLL FOR EXECUTE format('SELECT ROW(%s)::text FROM ONLY %s t', list, relation::regclass);
  IF coded THEN
    UPDATE pg_statistic_ext SET stxrelid = relation WHERE oid = ANY (measured);
    UPDATE pg_class SET relhasindex = indexed WHERE oid = relation;
  END IF;
  LOOP
    FETCH reading INTO line;
    IF size > 0 AND (line IS NULL OR size + octet_length(line) > 256 * 1024) THEN
      PERFORM replagent.write('rows', header || array_to_string(lines, ''));
      lines := '{}';
      size := 0;
    END IF;
    EXIT WHEN line IS NULL;
    lines := array_append(lines, line);
    size := size + octet_length(line);
  END LOOP;
  CLOSE reading;
END $$;

-- Has standbys empty some tables, and sends their rows.
CREATE OR REPLACE FUNCTION replagent.refill(relations oid[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  relation oid;
BEGIN
  FOREACH relation IN ARRAY relations LOOP
    PERFORM replagent.write('empty', replagent.header(relation));
    PERFORM replagent.send_rows(relation);
  END LOOP;
END $$;

-- Whether standbys get a materialized view's rows.
CREATE OR REPLACE FUNCTION replagent.sends(view oid) RETURNS bool LANGUAGE sql AS $$
  SELECT replagent.chosen(view) AND NOT replagent.omitted('pg_class'::regclass, view) AND NOT replagent.is_member('pg_class'::regclass, view)
    AND EXISTS (SELECT FROM pg_class c WHERE c.oid = view AND c.relispopulated AND NOT :of_the_catalog)
$$;

-- Writes a record that names a view by its OID, and then its rows.
CREATE OR REPLACE FUNCTION replagent.send_view(view oid, command jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  PERFORM replagent.require_current(view);
  PERFORM replagent.write('refresh', (command || jsonb_build_object('filled', view::int8))::text);
  PERFORM replagent.refill(ARRAY[view]);
END $$;

-- Each refresh writes the view's row of the catalog. An older one shows only under a snapshot
-- from before another's refresh, which may then have left rows that this transaction cannot see.
CREATE OR REPLACE FUNCTION replagent.require_current(view oid) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  IF current_setting('transaction_isolation') NOT LIKE 'read %' AND EXISTS (SELECT FROM pg_class WHERE oid = view AND NOT replagent.is_ours(xmin)) THEN
    RAISE 'another transaction has changed % since its snapshot', view::regclass;
  END IF;
END $$;

-- A view's query may give other rows on a standby, if only for the time zone. One that cannot write them runs it all the same.
CREATE OR REPLACE FUNCTION replagent.record_refresh(was_populated bool) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  v pg_class;
  command jsonb;
BEGIN
  SELECT c.* INTO v FROM replagent.reported() JOIN pg_class c ON (c.tableoid, c.oid, c.relkind) = (class, object, 'm');
  IF NOT FOUND OR NOT replagent.recording() THEN
    RETURN;
  END IF;
  PERFORM replagent.require_current(v.oid);
  IF NOT v.relispopulated THEN
    PERFORM replagent.send(jsonb_build_object('steps', ARRAY[replagent.step(format('REFRESH MATERIALIZED VIEW %s WITH NO DATA', v.oid::regclass))]), '{}');
    RETURN;
  END IF;
  -- To refresh a view that had rows already changes no schema, and so does not concern a copy.
  PERFORM replagent.write('command', '{}') WHERE was_populated IS NOT TRUE;
  command := jsonb_build_object('refreshed', ARRAY[v.oid::regclass::text]);
  IF replagent.sends(v.oid) THEN
    PERFORM replagent.send_view(v.oid, command);
  ELSE
    PERFORM replagent.write('refresh', command::text);
  END IF;
END $$;

-- Publishes and locks the tables that hold users' data for the extensions which this transaction has made or altered, and returns them.
CREATE OR REPLACE FUNCTION replagent.configured(tag text, fresh bool) RETURNS oid[] LANGUAGE plpgsql AS $$
DECLARE
  tables oid[] := ARRAY(SELECT DISTINCT c.oid FROM pg_extension e JOIN pg_class c ON c.oid = ANY (extconfig) JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE replagent.is_ours(e.xmin) AND c.relkind = 'r' AND replagent.is_users(n.nspname));
  relation oid;
BEGIN
  IF tables <> '{}' AND tag = 'ALTER EXTENSION' AND NOT fresh THEN
    RAISE 'it may have changed rows under an old snapshot';
  END IF;
  FOREACH relation IN ARRAY tables LOOP
    EXECUTE format('LOCK TABLE ONLY %s IN SHARE MODE', relation::regclass);
    PERFORM replagent.settle(relation, false);
  END LOOP;
  PERFORM replagent.vouch(tables);
  RETURN ARRAY(SELECT prrelid FROM pg_publication_rel WHERE prrelid = ANY (tables) AND prpubid = replagent.publication());
END $$;

CREATE OR REPLACE FUNCTION replagent.table_names(relations oid[]) RETURNS jsonb[] LANGUAGE sql AS $$
  SELECT ARRAY(SELECT jsonb_build_array(n.nspname, c.relname) FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = ANY (relations))
$$;
