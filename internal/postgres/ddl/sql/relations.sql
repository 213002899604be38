-- The facets of relations and of what hangs on them. The facet called create is
-- used only for an object that is absent. A JSON null comes first for an object
-- that the server makes by itself.

CREATE OR REPLACE FUNCTION replagent.collated(type oid, modifier int, coll oid) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN concat(format_type(type, modifier), (SELECT ' COLLATE ' || coll::regcollation::text FROM pg_type WHERE oid = type AND typcollation <> coll));
END $$;

CREATE OR REPLACE FUNCTION replagent.column_definition(a pg_attribute) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN concat(quote_ident(a.attname), ' ', replagent.collated(a.atttypid, a.atttypmod, a.attcollation), (
    SELECT format(' GENERATED ALWAYS AS (%s) %s', pg_get_expr(adbin, adrelid), CASE a.attgenerated WHEN 's' THEN 'STORED' ELSE 'VIRTUAL' END)
    FROM pg_attrdef WHERE (adrelid, adnum) = (a.attrelid, a.attnum) AND a.attgenerated <> ''));
END $$;

CREATE OR REPLACE FUNCTION replagent.descendants(roots oid[]) RETURNS oid[] LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN ARRAY(WITH RECURSIVE tree (oid) AS (SELECT unnest(roots) UNION SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = tree.oid) TABLE tree);
END $$;

-- A sequence's value must stay within its bounds while they change. The primary's own value follows.
CREATE OR REPLACE FUNCTION replagent.reshape(sequence regclass, shape text, low int8, high int8) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  was record;
BEGIN
  EXECUTE format('SELECT last_value, is_called FROM %s', sequence) INTO was;
  EXECUTE format('ALTER SEQUENCE %s %s RESTART', sequence, shape);
  IF was.is_called AND was.last_value BETWEEN low AND high THEN
    PERFORM setval(sequence, was.last_value);
  END IF;
END $$;

CREATE OR REPLACE FUNCTION replagent.of_relation(c pg_class, deep bool) RETURNS SETOF jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE
  name text := c.oid::regclass;
  unlogged text := CASE c.relpersistence WHEN 'u' THEN 'UNLOGGED ' END;
  method text := (SELECT quote_ident(amname) FROM pg_am WHERE oid = c.relam);
  alter_it text := CASE WHEN c.relkind IN ('i', 'I') THEN 'ALTER INDEX ' WHEN c.relkind = 'f' THEN 'ALTER FOREIGN TABLE ' ELSE 'ALTER TABLE ' END || name;
  r record;
BEGIN
  IF c.relkind IN ('r', 'p', 'f') THEN
    -- A partition is made alone and attached late, so that its indexes get the primary's names.
    IF deep THEN
      RETURN NEXT replagent.facet('create', '', concat('CREATE ', unlogged, CASE c.relkind WHEN 'f' THEN 'FOREIGN ' END, 'TABLE ', name,
        CASE WHEN c.reloftype <> 0 THEN ' OF ' || c.reloftype::regtype::text ELSE format(' (%s)', (
          SELECT string_agg(replagent.column_definition(a), ', ' ORDER BY attnum) FROM pg_attribute a
          WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND (attislocal OR c.relispartition))) END,
        (SELECT ' INHERITS (' || string_agg(inhparent::regclass::text, ', ' ORDER BY inhseqno) || ')' FROM pg_inherits WHERE inhrelid = c.oid AND NOT c.relispartition),
        ' PARTITION BY ' || pg_get_partkeydef(c.oid), ' USING ' || method,
        (SELECT ' SERVER ' || quote_ident(srvname) FROM pg_foreign_table JOIN pg_foreign_server s ON s.oid = ftserver WHERE ftrelid = c.oid)), 'or');
    END IF;
    RETURN NEXT replagent.facet('type', c.reloftype::regtype::text, alter_it || CASE c.reloftype WHEN 0 THEN ' NOT OF' ELSE ' OF ' || c.reloftype::regtype::text END);
    RETURN NEXT replagent.facet('row security', c.relrowsecurity::text, alter_it || CASE WHEN c.relrowsecurity THEN ' ENABLE' ELSE ' DISABLE' END || ' ROW LEVEL SECURITY');
    RETURN NEXT replagent.facet('forced row security', c.relforcerowsecurity::text, alter_it || CASE WHEN c.relforcerowsecurity THEN '' ELSE ' NO' END || ' FORCE ROW LEVEL SECURITY');
    RETURN NEXT replagent.facet('replica identity', c.relreplident::text,
      alter_it || ' REPLICA IDENTITY ' || CASE c.relreplident WHEN 'd' THEN 'DEFAULT' WHEN 'f' THEN 'FULL' WHEN 'n' THEN 'NOTHING' END);
    RETURN QUERY SELECT replagent.options(ftoptions, alter_it, true) FROM pg_foreign_table WHERE ftrelid = c.oid;
    FOR r IN SELECT inhparent::regclass::text AS parent, p.relowner FROM pg_inherits JOIN pg_class p ON p.oid = inhparent WHERE inhrelid = c.oid ORDER BY inhseqno LOOP
      -- Nobody but the agent can join tables of two owners.
      RETURN NEXT replagent.facet('parent ' || r.parent, '',
        CASE WHEN NOT c.relispartition THEN alter_it || ' INHERIT ' || r.parent
             WHEN deep THEN format('ALTER TABLE %s ATTACH PARTITION %s %s', r.parent, name, pg_get_expr(c.relpartbound, c.oid)) END,
        CASE WHEN r.relowner = c.relowner THEN 'lo' ELSE 'l' END,
        CASE WHEN c.relispartition THEN format('ALTER TABLE %s DETACH PARTITION %s', r.parent, name) ELSE alter_it || ' NO INHERIT ' || r.parent END);
    END LOOP;
  ELSIF c.relkind = 'v' AND deep THEN
    SELECT format('CREATE OR REPLACE VIEW %s AS %s', name, pg_get_viewdef(c.oid)) AS make INTO r;
    RETURN NEXT replagent.facet('create', '', r.make, 'o');
    RETURN NEXT replagent.facet('query', r.make, r.make, 'ot');
  ELSIF c.relkind = 'm' AND deep THEN
    RETURN NEXT replagent.facet('create', '', format('CREATE MATERIALIZED VIEW %s USING %s AS %s WITH NO DATA', name, method, rtrim(pg_get_viewdef(c.oid), ';')), 'o');
  ELSIF c.relkind = 'S' THEN
    SELECT d.deptype, format('%s.%I', attrelid::regclass, attname) AS col INTO r FROM pg_depend d JOIN pg_attribute ON (attrelid, attnum) = (refobjid, refobjsubid)
    WHERE (classid, objid, refclassid) = ('pg_class'::regclass, c.oid, 'pg_class'::regclass) AND deptype IN ('a', 'i');
    IF r.deptype IS DISTINCT FROM 'i' THEN
      RETURN NEXT replagent.facet('create', '', concat('CREATE ', unlogged, 'SEQUENCE ', name), 'o');
    END IF;
    IF r.deptype = 'a' THEN
      RETURN NEXT replagent.facet('owned by', r.col, format('ALTER SEQUENCE %s OWNED BY %s', name, r.col), 'l', format('ALTER SEQUENCE %s OWNED BY NONE', name));
    END IF;
    RETURN QUERY SELECT replagent.facet('shape', shape, format('SELECT replagent.reshape(%L, %L, %L, %L)', name, shape, seqmin, seqmax))
    FROM pg_sequence, format('AS %s INCREMENT %s MINVALUE %s MAXVALUE %s START %s CACHE %s %sCYCLE',
      seqtypid::regtype, seqincrement, seqmin, seqmax, seqstart, seqcache, CASE WHEN NOT seqcycle THEN 'NO ' END) shape WHERE seqrelid = c.oid;
  ELSIF c.relkind IN ('i', 'I') THEN
    SELECT i.*, indrelid::regclass::text AS on_table INTO r FROM pg_index i WHERE indexrelid = c.oid;
    IF (c.relkind = 'i' AND NOT r.indisvalid) OR replagent.is_member('pg_class'::regclass, r.indrelid) THEN
      RETURN NEXT 'null';
      RETURN;
    ELSIF deep AND NOT EXISTS (SELECT FROM pg_constraint WHERE (conrelid, conindid) = (r.indrelid, c.oid) AND contype IN ('p', 'u', 'x')) THEN
      RETURN NEXT replagent.facet('create', '', pg_get_indexdef(c.oid), 'o');
    END IF;
    RETURN NEXT replagent.facet('table', r.on_table, NULL);
    IF r.indisclustered THEN
      RETURN NEXT replagent.facet('clustered', '', format('ALTER TABLE %s CLUSTER ON %I', r.on_table, c.relname), 'l', format('ALTER TABLE %s SET WITHOUT CLUSTER', r.on_table));
    END IF;
    IF r.indisreplident THEN
      RETURN NEXT replagent.facet('replica identity', '', format('ALTER TABLE ONLY %s REPLICA IDENTITY USING INDEX %I', r.on_table, c.relname), 'l');
    END IF;
    RETURN QUERY SELECT replagent.facet('parent ' || inhparent::regclass::text, '', format('ALTER INDEX %s ATTACH PARTITION %s', inhparent::regclass, name),
        CASE p.relowner WHEN c.relowner THEN 'lo' ELSE 'l' END) FROM pg_inherits JOIN pg_class p ON p.oid = inhparent WHERE inhrelid = c.oid
      UNION ALL SELECT replagent.facet('statistics ' || attnum, attstattarget::text, format('%s ALTER %s SET STATISTICS %s', alter_it, attnum, attstattarget), '',
        format('%s ALTER %s SET STATISTICS -1', alter_it, attnum)) FROM pg_attribute WHERE attrelid = c.oid AND attstattarget >= 0;
  END IF;
  IF c.relkind IN ('r', 'S') THEN
    RETURN NEXT replagent.facet('persistence', c.relpersistence::text,
      format('ALTER %s %s SET %s', CASE c.relkind WHEN 'S' THEN 'SEQUENCE' ELSE 'TABLE' END, name, coalesce(unlogged, 'LOGGED')), 'o');
  END IF;
  IF c.relkind IN ('r', 'm', 'p') AND method IS NOT NULL THEN
    RETURN NEXT replagent.facet('access method', method, alter_it || ' SET ACCESS METHOD ' || method, 'o', alter_it || ' SET ACCESS METHOD DEFAULT');
  END IF;
  RETURN QUERY SELECT replagent.options(c.reloptions, alter_it)
    UNION ALL SELECT replagent.options(reloptions, alter_it, false, 'toast.') FROM pg_class WHERE oid = c.reltoastrelid;
END $$;

-- A cast by way of text is right for a table that has no rows, whatever the two types.
CREATE OR REPLACE FUNCTION replagent.retype(a pg_attribute) RETURNS text LANGUAGE sql STABLE AS $$
  SELECT concat('ALTER TABLE ', a.attrelid::regclass, CASE WHEN a.attgenerated = '' AND a.attidentity = '' THEN format(' ALTER %I DROP DEFAULT,', a.attname) END,
    format(' ALTER %I TYPE %s', a.attname, replagent.collated(a.atttypid, a.atttypmod, a.attcollation)),
    CASE WHEN a.attgenerated = '' AND c.relkind <> 'f' THEN format(' USING %I%s::%s', a.attname,
      CASE WHEN current_setting('replagent.rewritten', true) = 'on'
        OR NOT EXISTS (SELECT FROM pg_class WHERE oid = ANY (replagent.descendants(ARRAY[c.oid])) AND relkind = 'r') THEN '::text' END, format_type(a.atttypid, a.atttypmod)) END)
  FROM pg_class c WHERE c.oid = a.attrelid
$$;

CREATE OR REPLACE FUNCTION replagent.of_column(c pg_class, col text, deep bool) RETURNS SETOF jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE
  a pg_attribute;
  name text := c.oid::regclass;
  own text := format('ALTER TABLE ONLY %s ALTER %I ', name, col);
  family text := format('ALTER TABLE %s ALTER %I ', name, col);
  version int := current_setting('server_version_num')::int / 10000;
  type text;
  expression text;
  derived bool;
BEGIN
  IF c.relkind NOT IN ('r', 'p', 'f', 'v', 'm', 'c') THEN
    RETURN NEXT 'null';
    RETURN;
  END IF;
  SELECT * INTO a FROM pg_attribute WHERE (attrelid, attname) = (c.oid, col::name) ORDER BY age(xmin);
  type := replagent.collated(a.atttypid, a.atttypmod, a.attcollation);
  derived := a.attinhcount > 0 OR c.reloftype <> 0;
  IF c.relkind = 'c' THEN
    RETURN NEXT replagent.facet('create', '', format('ALTER TYPE %s ADD ATTRIBUTE %I %s CASCADE', name, col, type), 'or');
    RETURN NEXT replagent.facet('type', type, format('ALTER TYPE %s ALTER ATTRIBUTE %I TYPE %s CASCADE', name, col, type), 'or');
    RETURN;
  ELSIF c.relkind IN ('r', 'p', 'f') THEN
    -- Old rows take the value that the primary computed once. A partitioned table leaves it with its partitions.
    IF deep AND NOT derived THEN
      RETURN NEXT replagent.facet('create', '', concat('ALTER TABLE ', name, ' ADD ', replagent.column_definition(a),
        CASE WHEN a.attgenerated = '' THEN format(' DEFAULT %L::%s', (
          SELECT array_to_string(attmissingval, '') FROM pg_attribute
          WHERE attrelid = ANY (replagent.descendants(ARRAY[c.oid])) AND attname = a.attname AND atthasmissing AND (attrelid = c.oid OR (c.relkind = 'p' AND NOT attislocal))
          LIMIT 1), format_type(a.atttypid, a.atttypmod)) END), 'or');
    END IF;
    RETURN NEXT replagent.facet('type', type, CASE WHEN deep AND NOT derived THEN replagent.retype(a) END, 'or');
    RETURN NEXT replagent.facet('local', a.attislocal::text, NULL);
    -- From version 18 on it is a constraint. Before, ONLY is for children that must stay as they are.
    RETURN NEXT replagent.facet('not null', a.attnotnull::text, CASE WHEN version < 18 THEN
      CASE WHEN c.relhassubclass AND EXISTS (SELECT FROM pg_inherits JOIN pg_attribute ON attrelid = inhrelid
        WHERE inhparent = c.oid AND attname = a.attname AND attnotnull <> a.attnotnull AND c.relkind <> 'p') THEN own ELSE family END
      || CASE WHEN a.attnotnull THEN 'SET' ELSE 'DROP' END || ' NOT NULL' END, 'o');
    IF a.attidentity <> '' AND NOT c.relispartition THEN
      RETURN NEXT replagent.facet('identity', '', family || format('ADD GENERATED ALWAYS AS IDENTITY (SEQUENCE NAME %s)', pg_get_serial_sequence(name, col)),
        'lo', family || 'DROP IDENTITY');
      RETURN NEXT replagent.facet('generated', a.attidentity::text, family || 'SET GENERATED ' || CASE a.attidentity WHEN 'a' THEN 'ALWAYS' ELSE 'BY DEFAULT' END, 'lo');
    END IF;
    RETURN QUERY SELECT replagent.options(a.attfdwoptions, format('ALTER FOREIGN TABLE %s ALTER %I', name, col), true);
  END IF;
  IF deep AND a.atthasdef THEN
    expression := (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE (adrelid, adnum) = (c.oid, a.attnum));
    RETURN NEXT CASE a.attgenerated
      WHEN '' THEN replagent.facet('default', expression, own || 'SET DEFAULT ' || expression, 'ot', own || 'DROP DEFAULT')
      ELSE replagent.facet('expression', expression, CASE WHEN version >= 17 THEN family || 'SET EXPRESSION AS (' || expression || ')' END, 'ot',
        CASE WHEN a.attinhcount = 0 THEN family || 'DROP EXPRESSION' END) END;
  END IF;
  IF c.relkind <> 'v' THEN
    RETURN NEXT replagent.facet('statistics', coalesce(a.attstattarget, -1)::text, own || 'SET STATISTICS ' || coalesce(a.attstattarget, -1));
    RETURN NEXT replagent.facet('storage', a.attstorage::text,
      own || 'SET STORAGE ' || CASE a.attstorage WHEN 'p' THEN 'PLAIN' WHEN 'e' THEN 'EXTERNAL' WHEN 'm' THEN 'MAIN' ELSE 'EXTENDED' END);
    RETURN NEXT replagent.facet('compression', a.attcompression::text,
      own || 'SET COMPRESSION ' || CASE a.attcompression WHEN 'p' THEN 'pglz' WHEN 'l' THEN 'lz4' ELSE 'default' END);
    RETURN QUERY SELECT replagent.options(a.attoptions, own);
  END IF;
END $$;

CREATE OR REPLACE FUNCTION replagent.of_constraint(object oid, c pg_class, deep bool) RETURNS SETOF jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE
  k pg_constraint;
  alter_it text;
  enforced bool;
BEGIN
  SELECT * INTO k FROM pg_constraint WHERE oid = object;
  IF k.contype = 't' OR (k.contype = 'f' AND k.conparentid <> 0) THEN
    RETURN NEXT 'null';
    RETURN;
  END IF;
  -- Each partition's index is made by itself, and then attached.
  alter_it := CASE WHEN k.contypid <> 0 THEN 'ALTER DOMAIN ' || k.contypid::regtype::text
    WHEN k.contype IN ('p', 'u', 'x') THEN 'ALTER TABLE ONLY ' || c.oid::regclass::text ELSE 'ALTER TABLE ' || c.oid::regclass::text END;
  IF deep AND (k.conislocal OR c.relispartition) THEN
    RETURN NEXT replagent.facet('create', '', format('%s ADD CONSTRAINT %I %s', alter_it, k.conname, pg_get_constraintdef(object)),
      CASE k.contype WHEN 'f' THEN 'lo' ELSE 'o' END);
  END IF;
  IF k.contype = 'f' THEN
    enforced := coalesce((to_jsonb(k) -> 'conenforced')::bool, true);
    RETURN NEXT replagent.facet('deferral', concat(k.condeferrable, k.condeferred), format('%s ALTER CONSTRAINT %I %s', alter_it, k.conname,
      CASE WHEN k.condeferred THEN 'DEFERRABLE INITIALLY DEFERRED' WHEN k.condeferrable THEN 'DEFERRABLE' ELSE 'NOT DEFERRABLE' END));
    RETURN NEXT replagent.facet('enforced', enforced::text, format('%s ALTER CONSTRAINT %I %sENFORCED', alter_it, k.conname, CASE WHEN NOT enforced THEN 'NOT ' END), 'o');
  ELSIF k.contype = 'n' AND k.conrelid <> 0 THEN
    RETURN NEXT replagent.facet('inherited', k.connoinherit::text, format('%s ALTER CONSTRAINT %I %sINHERIT', alter_it, k.conname, CASE WHEN k.connoinherit THEN 'NO ' END), 'o');
  END IF;
  IF k.contype IN ('c', 'n') AND NOT c.relispartition THEN
    RETURN NEXT replagent.facet('local', k.conislocal::text, NULL);
  END IF;
  RETURN NEXT replagent.facet('valid', k.convalidated::text, CASE WHEN k.convalidated THEN format('%s VALIDATE CONSTRAINT %I', alter_it, k.conname) END, 'o');
END $$;

-- Triggers, rules and policies.
CREATE OR REPLACE FUNCTION replagent.of_attachment(class oid, object oid, target text, deep bool) RETURNS SETOF jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE
  r record;
BEGIN
  IF class = 'pg_trigger'::regclass THEN
    SELECT tgisinternal AS internal, tgrelid AS relation, 'TRIGGER ' || quote_ident(tgname) AS name, tgenabled AS mode, tgconstraint = 0 AS replaceable,
      CASE WHEN deep AND tgparentid = 0 AND NOT tgisinternal THEN regexp_replace(pg_get_triggerdef(oid), '^CREATE TRIGGER', 'CREATE OR REPLACE TRIGGER') END AS make
    INTO r FROM pg_trigger WHERE oid = object;
  ELSIF class = 'pg_rewrite'::regclass THEN
    SELECT ev_type = '1' AS internal, ev_class AS relation, 'RULE ' || quote_ident(rulename) AS name, ev_enabled AS mode, true AS replaceable,
      CASE WHEN deep AND ev_type <> '1' THEN regexp_replace(pg_get_ruledef(oid), '^CREATE RULE', 'CREATE OR REPLACE RULE') END AS make
    INTO r FROM pg_rewrite WHERE oid = object;
  ELSE
    RETURN QUERY SELECT unnest(ARRAY[replagent.facet('create', '', make, 'o'), replagent.facet('definition', make, format('DROP %s; %s', target, make), 'ot')])
    FROM pg_policy, concat('CREATE ', target, CASE WHEN NOT polpermissive THEN ' AS RESTRICTIVE' END,
      ' FOR ', CASE polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE' WHEN 'd' THEN 'DELETE' ELSE 'ALL' END,
      ' TO ', (SELECT string_agg(replagent.grantee(role), ', ') FROM unnest(polroles) role),
      ' USING (' || pg_get_expr(polqual, polrelid) || ')', ' WITH CHECK (' || pg_get_expr(polwithcheck, polrelid) || ')') make
    WHERE oid = object AND deep;
    RETURN;
  END IF;
  IF r.internal THEN
    RETURN NEXT 'null';
    RETURN;
  ELSIF r.make IS NOT NULL THEN
    RETURN NEXT replagent.facet('create', '', r.make, 'o');
    RETURN NEXT replagent.facet('definition', r.make, CASE WHEN r.replaceable THEN r.make END, 'ot');
  END IF;
  RETURN NEXT replagent.facet('enabled', r.mode::text, format('ALTER TABLE ONLY %s %s %s', r.relation::regclass, replagent.enabling(r.mode), r.name), 'l');
END $$;

CREATE OR REPLACE FUNCTION replagent.enabling(mode "char") RETURNS text LANGUAGE sql IMMUTABLE AS $$
  SELECT CASE mode WHEN 'D' THEN 'DISABLE' WHEN 'A' THEN 'ENABLE ALWAYS' WHEN 'R' THEN 'ENABLE REPLICA' ELSE 'ENABLE' END
$$;

-- What an owner needs in order to make an object, and may since have lost.
CREATE OR REPLACE FUNCTION replagent.rights(class oid, object oid) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN (SELECT jsonb_agg(needed) FROM (
    SELECT ARRAY[p, 'table', r::regclass::text] FROM pg_constraint k, unnest(ARRAY['REFERENCES', 'SELECT']) p, unnest(replagent.descendants(ARRAY[k.confrelid])) r
      WHERE class = k.tableoid AND k.oid = object AND k.contype = 'f'
    UNION ALL SELECT ARRAY['EXECUTE', 'function', tgfoid::regprocedure::text] FROM pg_trigger WHERE class = tableoid AND oid = object
    UNION ALL SELECT ARRAY['USAGE', 'server', srvname::text] FROM pg_foreign_table JOIN pg_foreign_server s ON s.oid = ftserver
      WHERE class = 'pg_class'::regclass AND ftrelid = object) rights (needed));
END $$;

-- A view whose query fails here, perhaps for want of a foreign server, becomes unreadable rather than stale.
CREATE OR REPLACE FUNCTION replagent.refresh(view regclass, path text) RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  name text := view;
  plain text := 'REFRESH MATERIALIZED VIEW ' || name;
  gentle text := (SELECT 'REFRESH MATERIALIZED VIEW CONCURRENTLY ' || name FROM pg_class WHERE oid = view AND relispopulated
    AND EXISTS (SELECT FROM pg_index WHERE indrelid = view AND indisunique));
  empty text := plain || ' WITH NO DATA';
  attempt text;
BEGIN
  FOREACH attempt IN ARRAY array_remove(ARRAY[gentle, plain], NULL) LOOP
    BEGIN
      PERFORM pg_catalog.set_config('search_path', path, true);
      EXECUTE attempt;
      RETURN;
    EXCEPTION WHEN transaction_rollback OR insufficient_resources OR operator_intervention THEN RAISE;
      WHEN OTHERS THEN
    END;
  END LOOP;
  EXECUTE empty;
END $$;
