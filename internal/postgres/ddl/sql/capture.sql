-- The event triggers. They write what a command did into replagent.log, in its transaction.
--
-- Two of them are STABLE, and so read the catalog as it was before the command,
-- while the VOLATILE functions that they call read it as it is now. The
-- difference says what was made, renamed or rewritten, with no need for its text.

-- The relations that a command on some others may reach.
CREATE OR REPLACE FUNCTION replagent.family(roots oid[]) RETURNS oid[] LANGUAGE plpgsql STABLE AS $$
BEGIN
  roots := replagent.descendants(roots || ARRAY(
    SELECT typed.objid FROM pg_class c JOIN pg_depend typed ON (refclassid, refobjid, classid, objsubid) = ('pg_type'::regclass, c.reltype, c.tableoid, 0)
    WHERE c.oid = ANY (roots) AND c.relkind = 'c'));
  -- Indexes, sequences, and the tables whose foreign keys point here.
  RETURN ARRAY(SELECT unnest(roots) UNION SELECT indexrelid FROM pg_index WHERE indrelid = ANY (roots)
    UNION SELECT CASE classid WHEN 'pg_class'::regclass THEN objid ELSE (SELECT conrelid FROM pg_constraint WHERE oid = objid) END FROM pg_depend
    WHERE refclassid = 'pg_class'::regclass AND refobjid = ANY (roots)
      AND ((classid = 'pg_class'::regclass AND deptype IN ('a', 'i')) OR (classid = 'pg_constraint'::regclass AND deptype = 'n')));
END $$;

CREATE OR REPLACE FUNCTION replagent.reported(OUT class oid, OUT object oid, OUT sub int, OUT type text, OUT identity text)
RETURNS SETOF record LANGUAGE sql STABLE AS $$
  SELECT classid, objid, objsubid, object_type, object_identity FROM pg_event_trigger_ddl_commands()
  WHERE NOT in_extension AND coalesce(schema_name, '') !~ '^(pg_temp|replagent$)' AND object_type !~ '^(publication|subscription)'
$$;

-- The relations that the command may have changed, or NULL if it concerns no standby.
CREATE OR REPLACE FUNCTION replagent.scope(tag text) RETURNS oid[] LANGUAGE plpgsql AS $$
DECLARE
  roots oid[];
  -- These must be published again even if the command did nothing.
  hidden oid[] := ARRAY(SELECT prpubid FROM pg_publication_rel WHERE prrelid = 0 AND tag = 'ALTER TABLE');
BEGIN
  IF (tag <> 'DROP OWNED' AND hidden = '{}' AND NOT EXISTS (SELECT FROM replagent.reported())) OR NOT replagent.capturing() THEN
    RETURN NULL;
  ELSIF tag IN ('COMMENT', 'SECURITY LABEL', 'GRANT', 'REVOKE') THEN
    RETURN '{}';
  END IF;
  roots := ARRAY(SELECT DISTINCT CASE class
    WHEN 'pg_class'::regclass THEN coalesce((SELECT indrelid FROM pg_index WHERE indexrelid = object), object)
    WHEN 'pg_type'::regclass THEN (SELECT typrelid FROM pg_type WHERE oid = object)
    WHEN 'pg_constraint'::regclass THEN (SELECT conrelid FROM pg_constraint WHERE oid = object)
    WHEN 'pg_trigger'::regclass THEN (SELECT tgrelid FROM pg_trigger WHERE oid = object) END FROM replagent.reported());
  IF replagent.spans_transactions(tag) THEN
    roots := roots || ARRAY(SELECT oid FROM pg_class WHERE replagent.is_ours(xmin));
  END IF;
  RETURN replagent.family(roots || hidden);
END $$;

-- Such a command ends in a transaction of its own, with no snapshot from before it.
CREATE OR REPLACE FUNCTION replagent.spans_transactions(tag text) RETURNS bool LANGUAGE sql STABLE AS $$
  SELECT tag IN ('CREATE INDEX', 'ALTER TABLE') AND octet_length(current_query()) < 100000 AND current_query() ~* '\m(concurrently|finalize)\M' IS TRUE
$$;

-- Whether this transaction wrote a row that it can see.
CREATE OR REPLACE FUNCTION replagent.is_ours(writer xid) RETURNS bool LANGUAGE sql AS $$
  SELECT CASE WHEN age(writer) BETWEEN -10000000 AND 0 THEN pg_xact_status((pg_current_xact_id()::text::int8
    + (writer::text::int8 - pg_current_xact_id()::text::int8 + 2147483648 & 4294967295) - 2147483648)::text::xid8) = 'in progress' ELSE false END
$$;

-- The names of what an ALTER reports, as the caller's snapshot has them.
CREATE OR REPLACE FUNCTION replagent.naming(class oid, object oid, sub int) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN jsonb_build_object('schema', replagent.field(class, object, 'namespace')::oid::regnamespace::text,
    'name', CASE sub WHEN 0 THEN replagent.field(class, object, 'name') ELSE (SELECT attname FROM pg_attribute WHERE (attrelid, attnum) = (object, sub)) END,
    'labels', (SELECT jsonb_object_agg(oid, enumlabel) FROM pg_enum WHERE class = 'pg_type'::regclass AND enumtypid = object));
END $$;

CREATE OR REPLACE FUNCTION replagent.renaming(class oid, object oid, sub int, was jsonb) RETURNS SETOF text LANGUAGE plpgsql STABLE AS $$
DECLARE
  now jsonb := replagent.naming(class, object, sub);
  a record := pg_identify_object_as_address(class, object, sub);
  identity text := (pg_identify_object(class, object, 0)).identity;
  renamed text := format('%I TO %I', coalesce(was ->> 'name', ''), coalesce(now ->> 'name', ''));
BEGIN
  RETURN QUERY SELECT format('ALTER TYPE %s RENAME VALUE %L TO %L', identity, value, now -> 'labels' ->> key)
  FROM jsonb_each_text(nullif(was -> 'labels', 'null')) WHERE value <> now -> 'labels' ->> key;
  IF was ->> 'name' IS NULL OR was - 'labels' = now - 'labels' THEN
    RETURN;
  END IF;
  RETURN NEXT CASE
    WHEN a.type = 'composite type column' THEN format('ALTER TYPE %s RENAME ATTRIBUTE %s CASCADE', identity, renamed)
    WHEN sub > 0 THEN format('ALTER TABLE %s RENAME COLUMN %s', identity, renamed)
    WHEN a.type = 'table constraint' THEN format('ALTER TABLE %I.%I RENAME CONSTRAINT %s', a.object_names[1], a.object_names[2], renamed)
    WHEN a.type = 'domain constraint' THEN format('ALTER DOMAIN %s RENAME CONSTRAINT %s', a.object_names[1], renamed)
    ELSE concat('ALTER ', replagent.word(a.type), ' ', CASE WHEN a.type <> 'extension' THEN (was ->> 'schema') || '.' END,
      CASE a.type WHEN 'operator' THEN was ->> 'name' ELSE quote_ident(was ->> 'name') END,
      CASE WHEN a.type IN ('trigger', 'rule', 'policy') THEN format(' ON %I.%I', a.object_names[1], a.object_names[2])
           WHEN a.type IN ('operator class', 'operator family') THEN ' USING ' || quote_ident(a.object_names[1])
           WHEN a.type = 'aggregate' AND a.object_args = '{}' THEN '(*)'
           WHEN a.type = 'operator' AND cardinality(a.object_args) = 1 THEN format('(NONE, %s)', a.object_args[1])
           WHEN a.type IN ('function', 'procedure', 'aggregate', 'operator') THEN format('(%s)', array_to_string(a.object_args, ', ')) END,
      CASE WHEN was -> 'name' = now -> 'name' THEN ' SET SCHEMA ' || (now ->> 'schema') ELSE ' RENAME TO ' || quote_ident(now ->> 'name') END) END;
END $$;

-- A statement for an object that a standby lacks if tables are left out.
CREATE OR REPLACE FUNCTION replagent.step(statement text) RETURNS jsonb LANGUAGE sql STABLE AS $$
  SELECT jsonb_build_object('sql', CASE WHEN NOT replagent.filtered() THEN statement ELSE 'DO ' || quote_literal(format(
    'BEGIN EXECUTE %L; EXCEPTION WHEN undefined_table OR undefined_object OR undefined_function THEN END', statement)) END)
$$;

-- The step that drops an object, where a standby has it.
CREATE OR REPLACE FUNCTION replagent.dropping(type text, identity text, names text[], args text[], alone bool = false) RETURNS jsonb LANGUAGE sql STABLE AS $$
  SELECT jsonb_build_object('sql', CASE
      WHEN type = 'composite type column' THEN format('ALTER TYPE %I.%I DROP ATTRIBUTE %I', VARIADIC names)
      WHEN type LIKE '%table column' OR type = 'table constraint' THEN format('ALTER TABLE %s%I.%I DROP %s %I', CASE WHEN alone THEN 'ONLY ' END,
        names[1], names[2], CASE type WHEN 'table constraint' THEN 'CONSTRAINT' ELSE 'COLUMN' END, names[3])
      WHEN type = 'domain constraint' THEN format('ALTER DOMAIN %s DROP CONSTRAINT %I', names[1], args[1])
      ELSE 'DROP ' || replagent.target(type, identity, names, args) END || CASE type WHEN 'user mapping' THEN '' ELSE ' CASCADE' END,
    'drops', CASE
      WHEN type = 'composite type column' THEN jsonb_build_object('type', 'type', 'names', ARRAY[format('%I.%I', names[1], names[2])], 'args', args, 'column', names[3])
      WHEN type LIKE '% column' THEN jsonb_build_object('type', replace(type, ' column', ''), 'names', names[1:2], 'args', args, 'column', names[3])
      ELSE jsonb_build_object('type', type, 'names', names, 'args', args) END)
$$;

CREATE OR REPLACE FUNCTION replagent.send(command jsonb, objects jsonb[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  IF command <> '{}' OR objects <> '{}' THEN
    PERFORM replagent.write('command', (command || jsonb_build_object('objects', objects))::text);
  END IF;
END $$;

-- Writes the command's record: tables to empty, steps, the objects as they now are, and rows.
CREATE OR REPLACE FUNCTION replagent.record(tag text, scope oid[], before jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  fresh bool := current_setting('transaction_isolation') IN ('read committed', 'read uncommitted');
  claimed oid[] := CASE tag WHEN 'ALTER TABLE' THEN replagent.named('replica\s+identity\s+full') ELSE '{}' END;
  brief bool := tag IN ('COMMENT', 'SECURITY LABEL');
  steps jsonb[] := ARRAY(SELECT replagent.step(replagent.renaming(class, object, sub, before -> 'names' -> concat(class, ' ', object, ' ', sub)))
      || jsonb_build_object('actor', (SELECT pg_get_userbyid(relowner) FROM pg_trigger g JOIN pg_class c ON c.oid = tgrelid WHERE (g.tableoid, g.oid) = (class, object)))
    FROM (SELECT DISTINCT class, object, sub FROM replagent.reported() WHERE object IS NOT NULL AND tag LIKE 'ALTER %') r);
  t record;
  outcome text;
  rewritten bool;
  cleared jsonb[] := '{}';
  whole oid[] := '{}';
  filled oid[] := '{}';
  settled oid[] := '{}';
  touched jsonb[];
  objects jsonb[];
  keys jsonb[] := '{}';
  configured oid[] := CASE WHEN tag IN ('CREATE EXTENSION', 'ALTER EXTENSION') THEN replagent.configured(tag, fresh) ELSE '{}' END;
BEGIN
  -- Under an old snapshot, a row that another transaction has replaced since shows beside this one's own.
  FOR t IN SELECT DISTINCT ON (c.oid) c.oid, count(*) OVER (PARTITION BY c.oid) > 1 AS overtaken, c.relkind, c.relpersistence, c.relfilenode, c.reltablespace, ARRAY[n.nspname::text, c.relname::text] AS names, before -> 'tables' -> c.oid::text AS was
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.oid = ANY (scope) AND c.relkind IN ('r', 'p') AND replagent.is_users(n.nspname)
      AND (NOT replagent.is_member(c.tableoid, c.oid) OR c.oid IN (SELECT unnest(extconfig) FROM pg_extension))
      AND (replagent.filtered() OR c.oid = ANY (claimed) OR age(c.xmin) <= 0 OR c.oid IN (SELECT object FROM replagent.reported())
        OR EXISTS (SELECT FROM pg_publication_rel WHERE (prrelid, prpubid) = (0, c.oid))
        OR EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND age(xmin) <= 0)
        OR (before -> 'tables' -> c.oid::text -> 'key')::text IS DISTINCT FROM replagent.key(c.oid)::text)
    ORDER BY c.oid, age(c.xmin)
  LOOP
    outcome := CASE t.relkind WHEN 'r' THEN replagent.settle(t.oid, t.oid = ANY (claimed)) END;
    settled := settled || t.oid;
    -- A new file alone may be another tablespace, or a TRUNCATE that the command waited for.
    rewritten := t.relkind = 'r' AND (t.was ->> 'file')::oid IS DISTINCT FROM t.relfilenode AND (t.was ->> 'persistence' <> t.relpersistence::text
      OR EXISTS (SELECT FROM replagent.relation_rows(ARRAY[t.oid]) WHERE sub > 0 AND replagent.is_ours(writer) AND NOT before -> 'rows' ? place));
    IF rewritten AND t.was IS NOT NULL AND NOT fresh AND (t.overtaken OR (t.was ->> 'tablespace')::oid <> t.reltablespace) THEN
      RAISE 'it may have rewritten % under an old snapshot', t.oid::regclass;
    ELSIF rewritten AND (t.was IS NOT NULL OR outcome IS NULL) THEN
      cleared := cleared || to_jsonb(t.names);
    END IF;
    IF replagent.filtered() AND (t.was -> 'needed')::bool <> replagent.needed(t.oid) THEN
      IF replagent.needed(t.oid) THEN
        whole := whole || t.oid;
      ELSE
        steps := steps || replagent.dropping('table', t.oid::regclass::text, t.names, '{}');
      END IF;
    ELSIF outcome = 'left' AND NOT rewritten AND NOT replagent.chosen(t.oid) THEN
      cleared := cleared || to_jsonb(t.names);
    END IF;
    IF outcome = 'joined' AND NOT rewritten THEN
      IF NOT fresh AND pg_relation_size(t.oid) > 0 THEN
        RAISE 'it made % a replicated table under an old snapshot', t.oid::regclass;
      END IF;
      EXECUTE format('LOCK TABLE ONLY %s IN SHARE MODE', t.oid::regclass);
      cleared := cleared || to_jsonb(t.names);
    END IF;
    IF (outcome = 'joined' OR rewritten) AND EXISTS (SELECT FROM pg_publication_rel WHERE (prrelid, prpubid) = (t.oid, replagent.publication())) THEN
      filled := filled || t.oid;
    END IF;
  END LOOP;
  IF NOT replagent.recording() THEN
    RETURN;
  END IF;

  -- A constraint that takes over an index must not build another.
  steps := steps || ARRAY(
    SELECT replagent.step(concat(format('ALTER TABLE %s ADD CONSTRAINT %I %s USING INDEX %I', conrelid::regclass, conname,
      CASE contype WHEN 'p' THEN 'PRIMARY KEY' ELSE 'UNIQUE' END, before -> 'free indexes' ->> conindid::text),
      CASE WHEN condeferrable THEN ' DEFERRABLE' END, CASE WHEN condeferred THEN ' INITIALLY DEFERRED' END)) || jsonb_build_object('actor', pg_get_userbyid(c.relowner))
    FROM pg_constraint JOIN pg_class c ON c.oid = conrelid
    WHERE conrelid = ANY (scope) AND contype IN ('p', 'u') AND before -> 'free indexes' ? conindid::text AND NOT c.relispartition);

  whole := replagent.family(whole);
  touched := ARRAY(
    SELECT jsonb_build_array(class::int8, object::int8, sub, deep) FROM replagent.relation_rows(scope)
      WHERE age(writer) <= 0 AND NOT before -> 'rows' ? place AND replagent.is_ours(writer)
    UNION ALL SELECT jsonb_build_array(class::int8, object::int8, sub, true) FROM replagent.relation_rows(whole)
    UNION ALL SELECT jsonb_build_array(tableoid::int8, oid::int8, 0, true) FROM pg_constraint
      WHERE filled <> '{}' AND conrelid = ANY (settled) AND contype IN ('c', 'n') AND NOT convalidated
    -- Choosing the identity that the agent had set writes no row.
    UNION ALL SELECT jsonb_build_array('pg_class'::regclass::int8, r::int8, 0, false) FROM unnest(claimed) r WHERE r = ANY (settled)
    UNION ALL SELECT jsonb_build_array(class::int8, object::int8, sub, NOT brief AND type !~ 'view')
      FROM replagent.reported() WHERE object IS NOT NULL
    UNION ALL SELECT jsonb_build_array(k.tableoid::int8, k.oid::int8, 0, true) FROM replagent.reported() JOIN pg_constraint k ON (conrelid, contypid) = (0, object)
      WHERE class = 'pg_type'::regclass AND NOT brief
    UNION ALL SELECT jsonb_build_array('pg_default_acl'::regclass::int8, 0, 0, false) WHERE tag IN ('ALTER DEFAULT PRIVILEGES', 'DROP OWNED'));
  IF tag = 'CREATE EXTENSION' THEN
    touched := touched || ARRAY(SELECT jsonb_build_array(tableoid::int8, oid::int8, 0, true) FROM (
      SELECT tableoid, oid, xmin FROM pg_extension UNION ALL SELECT tableoid, oid, xmin FROM pg_namespace) made WHERE replagent.is_ours(xmin));
  ELSIF before ? 'privileges' THEN
    touched := touched || ARRAY(SELECT p - 3 || 'false' FROM (
      SELECT unnest(replagent.recent_privileges()) UNION ALL SELECT jsonb_array_elements(before -> 'privileges')) both_sides (p) GROUP BY p HAVING count(*) = 1);
  END IF;
  -- To revoke on a table is to revoke on its columns.
  touched := touched || ARRAY(SELECT o - 3 - 2 || jsonb_build_array(attnum, false) FROM unnest(touched) o JOIN pg_attribute ON attrelid = (o ->> 1)::oid
    WHERE (o ->> 0)::oid = 'pg_class'::regclass AND o -> 2 = '0' AND attacl IS NOT NULL);

  PERFORM set_config('replagent.rewritten', CASE WHEN cleared = '{}' THEN 'off' ELSE 'on' END, true);
  objects := ARRAY(SELECT state FROM (
      SELECT object, sub, replagent.state(class, object, sub, deep) FROM (
        SELECT (o ->> 0)::oid, CASE WHEN (o ->> 0)::oid = 'pg_default_acl'::regclass THEN 0 ELSE (o ->> 1)::oid END, (o -> 2)::int, bool_or((o -> 3)::bool)
        FROM unnest(touched) o GROUP BY 1, 2, 3) r (class, object, sub, deep) OFFSET 0) s
    WHERE state IS NOT NULL ORDER BY state -> 'rank', state -> 'depth', object, sub);
  -- A foreign key cannot be checked while a table is empty, and rows need not pass what is NOT VALID. Both are made again after the rows.
  IF filled <> '{}' THEN
    SELECT array_agg(o) FILTER (WHERE later), array_agg(o) FILTER (WHERE NOT later) INTO keys, objects
    FROM unnest(objects) o, LATERAL (SELECT o -> 'rank' = '12' OR o -> 'facets' @> '[{"key": "valid", "value": "false"}]') s (later);
  END IF;
  steps := steps || ARRAY(SELECT replagent.dropping('table constraint', NULL, ARRAY(SELECT jsonb_array_elements_text(k -> 'names')), '{}') FROM unnest(keys) k
    WHERE k -> 'deep' = 'true');

  IF steps <> '{}' OR cleared <> '{}' OR objects <> '{}' THEN
    -- An extension's script must not meet the rows that it has just written on the primary.
    PERFORM replagent.send(jsonb_build_object('cleared', cleared || replagent.table_names(configured), 'steps', steps), objects);
  END IF;
  PERFORM replagent.send_rows(f) FROM unnest(filled) f WHERE pg_relation_size(f) > 0;
  PERFORM replagent.send('{}', keys);
  IF tag = 'CREATE MATERIALIZED VIEW' THEN
    PERFORM replagent.record_refresh(false);
  END IF;
  -- Another access method leaves the same rows, but none that a copy's snapshot can see.
  PERFORM replagent.send_view(oid, '{}') FROM pg_class
    WHERE oid = ANY (scope) AND CASE WHEN relam <> (before -> 'methods' ->> oid::text)::oid THEN replagent.sends(oid) END;
  PERFORM replagent.refill(configured);
  PERFORM replagent.vouch(settled || ARRAY(SELECT DISTINCT (o ->> 1)::oid FROM unnest(touched) o WHERE (o ->> 0)::oid = 'pg_class'::regclass));
  -- What an old snapshot hid from the descriptions, the audit puts right.
  INSERT INTO replagent.log (kind, body) SELECT 'doubt', array_agg(DISTINCT (o ->> 1)::oid)::text FROM unnest(touched) o WHERE NOT fresh HAVING count(*) > 0;
END $$;

-- What decides a table's replica identity.
CREATE OR REPLACE FUNCTION replagent.key(relation oid) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN to_jsonb(ARRAY(SELECT indexrelid FROM pg_index WHERE indrelid = relation AND (indisprimary OR indisreplident) ORDER BY 1));
END $$;

-- Leaves word for the agent's audit that changes to these tables were captured.
CREATE OR REPLACE FUNCTION replagent.vouch(relations oid[]) RETURNS void LANGUAGE sql SET lock_timeout = 0 AS $$
  INSERT INTO replagent.log (kind, body) SELECT 'vouch', relations::text WHERE relations <> '{}' AND replagent.recording();
$$;

CREATE OR REPLACE FUNCTION replagent.give_up(tag text, why text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  PERFORM replagent.write('lost', format('%s could not be captured: %s', tag, why));
  -- No entry that command_starting hid may be committed so.
  BEGIN
    UPDATE pg_publication_rel SET prrelid = prpubid, prpubid = replagent.publication() WHERE prrelid = 0 AND tag = 'ALTER TABLE';
  EXCEPTION WHEN OTHERS THEN
    -- The note above still brings a resync.
  END;
EXCEPTION WHEN OTHERS THEN
  -- The log itself is broken, which the agent sees by itself.
END $$;

CREATE OR REPLACE FUNCTION replagent.command_ended() RETURNS event_trigger LANGUAGE plpgsql STABLE SECURITY DEFINER :pinned AS $$
DECLARE
  scope oid[];
  before jsonb;
BEGIN
  scope := replagent.scope(tg_tag);
  IF scope IS NULL THEN
    RETURN;
  ELSIF tg_tag = 'REFRESH MATERIALIZED VIEW' THEN
    PERFORM replagent.record_refresh((SELECT bool_and(relispopulated) FROM replagent.reported() JOIN pg_class ON oid = object));
    RETURN;
  ELSIF tg_tag = 'ALTER TABLE' THEN
    scope := ARRAY(SELECT unnest(scope) UNION SELECT unnest(replagent.family(ARRAY(SELECT object FROM replagent.reported() WHERE type = 'table'))));
  END IF;
  before := jsonb_build_object(
    'rows', (SELECT coalesce(jsonb_object_agg(place, true), '{}') FROM replagent.relation_rows(scope) WHERE age(writer) <= 0 AND NOT replagent.spans_transactions(tg_tag)),
    'names', (SELECT jsonb_object_agg(concat(class, ' ', object, ' ', sub), replagent.naming(class, object, sub))
      FROM replagent.reported() WHERE object IS NOT NULL AND tg_tag LIKE 'ALTER %'),
    'tables', (SELECT jsonb_object_agg(oid, jsonb_build_object('file', relfilenode, 'persistence', relpersistence, 'tablespace', reltablespace,
        'key', replagent.key(oid), 'needed', replagent.filtered() AND replagent.needed(oid)) ORDER BY age(xmin) DESC)
      FROM pg_class WHERE oid = ANY (scope) AND relkind IN ('r', 'p')),
    'methods', (SELECT jsonb_object_agg(oid, relam) FROM pg_class WHERE oid = ANY (scope) AND relkind = 'm'),
    'free indexes', (SELECT jsonb_object_agg(c.oid, c.relname) FROM pg_class c JOIN pg_index ON indexrelid = c.oid
      WHERE c.oid = ANY (scope) AND indisunique AND tg_tag = 'ALTER TABLE'
        AND NOT EXISTS (SELECT FROM pg_constraint WHERE (conrelid, conindid) = (indrelid, c.oid) AND contype IN ('p', 'u'))));
  IF tg_tag IN ('GRANT', 'REVOKE', 'DROP OWNED', 'CREATE SCHEMA') THEN
    before := before || jsonb_build_object('privileges', replagent.recent_privileges());
  END IF;
  PERFORM replagent.record(tg_tag, scope, before);
EXCEPTION WHEN OTHERS THEN
  PERFORM replagent.give_up(tg_tag, SQLERRM);
END $$;

CREATE OR REPLACE FUNCTION replagent.record_drops(tag text, steps jsonb[], keyed bool) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  bereft oid[];
BEGIN
  -- ALTER TABLE may give the table another key before it ends. In an extension's script, its end goes unnoticed.
  IF keyed THEN
    bereft := ARRAY(SELECT DISTINCT c.oid FROM pg_locks l JOIN pg_class c ON c.oid = l.relation JOIN pg_publication_rel ON prrelid = c.oid
      WHERE l.pid = pg_backend_pid() AND l.mode IN ('AccessExclusiveLock', 'ShareUpdateExclusiveLock') AND prpubid = replagent.publication()
        AND (tag <> 'ALTER TABLE' OR replagent.is_member(c.tableoid, c.oid)) AND c.relreplident <> 'f' AND NOT EXISTS (
          SELECT FROM pg_index WHERE indrelid = c.oid AND CASE c.relreplident WHEN 'd' THEN indisprimary ELSE indisreplident END));
    PERFORM replagent.settle(t, false) FROM unnest(bereft) t;
  END IF;
  PERFORM replagent.send(jsonb_build_object('steps', steps), ARRAY(SELECT replagent.state('pg_class'::regclass, t, 0, false) FROM unnest(bereft) t));
  PERFORM replagent.vouch(ARRAY(SELECT DISTINCT objid FROM pg_event_trigger_dropped_objects() WHERE object_type IN ('table', 'table column')) || bereft);
END $$;

CREATE OR REPLACE FUNCTION replagent.objects_dropped() RETURNS event_trigger LANGUAGE plpgsql STABLE SECURITY DEFINER :pinned AS $$
DECLARE
  steps jsonb[];
BEGIN
  -- What goes by CASCADE goes on a standby too. A parent was altered alone if none of its children lost the same.
  steps := ARRAY(
    WITH dropped AS (SELECT d.*, CASE classid WHEN 'pg_class'::regclass THEN objid ELSE (SELECT conrelid FROM pg_constraint WHERE oid = objid) END AS relation
      FROM pg_event_trigger_dropped_objects() d
      WHERE original AND NOT is_temporary AND object_type !~ '^(publication|subscription|default|large object)' AND address_names[1] <> 'replagent'
        AND NOT (object_type = 'event trigger' AND object_name LIKE 'replagent\_%'))
    SELECT replagent.dropping(object_type, object_identity, address_names, address_args, object_type IN ('table column', 'table constraint')
      AND EXISTS (SELECT FROM pg_class WHERE oid = d.relation AND relkind = 'r' AND relhassubclass) AND NOT EXISTS (
        SELECT FROM dropped child JOIN pg_inherits ON inhrelid = child.relation WHERE inhparent = d.relation AND child.address_names[3] = d.address_names[3]))
    FROM dropped d ORDER BY replagent.depth(relation));
  IF steps <> '{}' AND replagent.capturing() THEN
    PERFORM replagent.record_drops(tg_tag, steps, EXISTS (SELECT FROM pg_event_trigger_dropped_objects() WHERE object_type = 'index'));
  END IF;
EXCEPTION WHEN OTHERS THEN
  PERFORM replagent.give_up(tg_tag, SQLERRM);
END $$;

-- The server refuses SET UNLOGGED on a published table. So until the command ends,
-- its entry names no table, and has the table's OID in place of the publication's.
CREATE OR REPLACE FUNCTION replagent.command_starting() RETURNS event_trigger LANGUAGE plpgsql SECURITY DEFINER :pinned AS $$
DECLARE
  tables oid[];
BEGIN
  tables := replagent.named('set\s+unlogged');
  IF tables <> '{}' AND replagent.capturing() THEN
    UPDATE pg_publication_rel SET prrelid = 0, prpubid = prrelid WHERE prrelid = ANY (tables) AND prpubid = replagent.publication();
  END IF;
EXCEPTION WHEN OTHERS THEN
  -- The command then fails or not, as it would with any publication.
END $$;
