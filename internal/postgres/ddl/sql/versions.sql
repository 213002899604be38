-- Lists catalog rows by the object that they are part of, to find what has changed.

-- The rows of relations and of what hangs on them. Content ignores what
-- TRUNCATE, VACUUM FULL and REINDEX write. Deep is set for a row that holds a definition.
CREATE OR REPLACE FUNCTION replagent.relation_rows(relations oid[],
  OUT class oid, OUT object oid, OUT sub int, OUT deep bool, OUT writer xid, OUT place text, OUT content text)
RETURNS SETOF record LANGUAGE sql STABLE AS $$
  SELECT tableoid, oid, 0, relkind NOT IN ('v', 'm'), xmin, 'c' || ctid::text,
    ROW(relowner, relacl, reloptions, relam, reloftype, relpersistence, relrowsecurity, relforcerowsecurity, relreplident, relpartbound)::text
    FROM pg_class WHERE oid = ANY (relations)
  UNION ALL SELECT c.tableoid, c.oid, 0, false, t.xmin, 'c' || t.ctid::text, t.reloptions::text
    FROM pg_class c JOIN pg_class t ON t.oid = c.reltoastrelid WHERE c.oid = ANY (relations)
  UNION ALL SELECT 'pg_class'::regclass, attrelid, CASE WHEN c.relkind IN ('i', 'I') THEN 0 ELSE attnum END, true, a.xmin, 'a' || a.ctid::text,
    ROW(attnum, atttypid, atttypmod, attcollation, attnotnull, attidentity, attgenerated, attislocal, attstattarget, attstorage, attcompression,
      attacl, attoptions, attfdwoptions)::text
    FROM pg_attribute a JOIN pg_class c ON c.oid = attrelid WHERE attrelid = ANY (relations) AND attnum > 0 AND NOT attisdropped AND c.relkind <> 'S'
  UNION ALL SELECT 'pg_class'::regclass, adrelid, adnum, true, xmin, 'd' || ctid::text, xmin::text FROM pg_attrdef WHERE adrelid = ANY (relations)
  UNION ALL SELECT 'pg_class'::regclass, indexrelid, 0, true, xmin, 'x' || ctid::text, ROW(indisvalid, indisclustered, indisreplident)::text
    FROM pg_index WHERE indexrelid = ANY (relations)
  UNION ALL SELECT 'pg_class'::regclass, inhrelid, 0, true, xmin, 'i' || ctid::text, inhparent::text FROM pg_inherits WHERE inhrelid = ANY (relations)
  UNION ALL SELECT 'pg_class'::regclass, seqrelid, 0, true, xmin, 's' || ctid::text, s::text FROM pg_sequence s WHERE seqrelid = ANY (relations)
  UNION ALL SELECT 'pg_class'::regclass, ftrelid, 0, true, xmin, 'f' || ctid::text, xmin::text FROM pg_foreign_table WHERE ftrelid = ANY (relations)
  UNION ALL SELECT 'pg_class'::regclass, ev_class, 0, true, xmin, 'r' || ctid::text, xmin::text FROM pg_rewrite WHERE ev_class = ANY (relations) AND ev_type = '1'
  UNION ALL SELECT tableoid, oid, 0, true, xmin, 'r' || ctid::text, xmin::text FROM pg_rewrite WHERE ev_class = ANY (relations) AND ev_type <> '1'
  UNION ALL SELECT tableoid, oid, 0, true, xmin, 'k' || ctid::text, xmin::text FROM pg_constraint
    WHERE conrelid = ANY (relations) AND contype <> 't' AND NOT (contype = 'f' AND conparentid <> 0)
  UNION ALL SELECT tableoid, oid, 0, true, xmin, 't' || ctid::text, xmin::text FROM pg_trigger WHERE tgrelid = ANY (relations) AND NOT tgisinternal
  UNION ALL SELECT tableoid, oid, 0, true, xmin, 'p' || ctid::text, xmin::text FROM pg_policy WHERE polrelid = ANY (relations)
  UNION ALL SELECT tableoid, oid, 0, true, xmin, 'e' || ctid::text, xmin::text FROM pg_statistic_ext WHERE stxrelid = ANY (relations)
$$;

-- The privileges that this transaction may have changed, as the caller's snapshot has them.
CREATE OR REPLACE FUNCTION replagent.recent_privileges() RETURNS jsonb[] LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN ARRAY(SELECT jsonb_build_array(class::int8, object::int8, sub, acl::text) FROM (
    SELECT tableoid, oid, 0, relacl, xmin, xmax FROM pg_class
    UNION ALL SELECT 'pg_class'::regclass, attrelid, attnum, attacl, xmin, xmax FROM pg_attribute
    UNION ALL SELECT tableoid, oid, 0, proacl, xmin, xmax FROM pg_proc
    UNION ALL SELECT tableoid, oid, 0, typacl, xmin, xmax FROM pg_type
    UNION ALL SELECT tableoid, oid, 0, nspacl, xmin, xmax FROM pg_namespace
    UNION ALL SELECT tableoid, oid, 0, lanacl, xmin, xmax FROM pg_language
    UNION ALL SELECT tableoid, oid, 0, srvacl, xmin, xmax FROM pg_foreign_server
    UNION ALL SELECT tableoid, oid, 0, fdwacl, xmin, xmax FROM pg_foreign_data_wrapper) p (class, object, sub, acl, writer, deleter)
    WHERE (age(writer) <= 0 OR deleter <> '0') AND acl IS NOT NULL);
END $$;

-- Every object of the user's, with a version that changes when it does.
CREATE OR REPLACE FUNCTION replagent.inventory(OUT class oid, OUT object oid, OUT sub int, OUT address text, OUT version int8)
RETURNS SETOF record LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  WITH spaces AS (SELECT oid FROM pg_namespace WHERE replagent.is_users(nspname)),
  relations AS (
    SELECT c.oid FROM pg_class c LEFT JOIN pg_index i ON i.indexrelid = c.oid
    WHERE relnamespace IN (TABLE spaces) AND (relkind <> 'i' OR indisvalid)
      AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = (c.tableoid, coalesce(i.indrelid, c.oid), 'e'))
      AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = ('pg_type'::regclass, c.reltype, 'e'))),
  others (class, object, content) AS (
    SELECT tableoid, oid, xmin::text FROM pg_namespace WHERE oid IN (TABLE spaces)
    UNION ALL SELECT tableoid, oid, xmin::text FROM pg_type WHERE typnamespace IN (TABLE spaces)
    UNION ALL SELECT 'pg_type'::regclass, enumtypid, xmin::text FROM pg_enum
    UNION ALL SELECT tableoid, oid, xmin::text FROM pg_proc WHERE pronamespace IN (TABLE spaces)
    UNION ALL SELECT k.tableoid, k.oid, k.xmin::text FROM pg_constraint k
      WHERE contypid <> 0 AND connamespace IN (TABLE spaces) AND NOT replagent.is_member('pg_type'::regclass, contypid)
    UNION ALL SELECT 'pg_ts_config'::regclass, mapcfg, xmin::text FROM pg_ts_config_map
    UNION ALL SELECT 'pg_opfamily'::regclass, amopfamily, xmin::text FROM pg_amop
    UNION ALL SELECT 'pg_opfamily'::regclass, amprocfamily, xmin::text FROM pg_amproc
    UNION ALL SELECT tableoid, oid, xmin::text FROM pg_event_trigger WHERE evtname NOT LIKE 'replagent\_%'
    UNION ALL SELECT tableoid, oid, xmin::text FROM pg_am UNION ALL SELECT tableoid, oid, xmin::text FROM pg_cast
    UNION ALL SELECT tableoid, oid, xmin::text FROM pg_collation UNION ALL SELECT tableoid, oid, xmin::text FROM pg_conversion
    UNION ALL SELECT tableoid, oid, xmin::text FROM pg_extension UNION ALL SELECT tableoid, oid, xmin::text FROM pg_foreign_data_wrapper
    UNION ALL SELECT tableoid, oid, xmin::text FROM pg_foreign_server UNION ALL SELECT tableoid, oid, xmin::text FROM pg_language
    UNION ALL SELECT tableoid, oid, xmin::text FROM pg_opclass UNION ALL SELECT tableoid, oid, xmin::text FROM pg_operator
    UNION ALL SELECT tableoid, oid, xmin::text FROM pg_transform UNION ALL SELECT tableoid, oid, xmin::text FROM pg_ts_config
    UNION ALL SELECT tableoid, oid, xmin::text FROM pg_ts_dict UNION ALL SELECT tableoid, oid, xmin::text FROM pg_ts_parser
    UNION ALL SELECT tableoid, oid, xmin::text FROM pg_ts_template UNION ALL SELECT tableoid, oid, xmin::text FROM pg_opfamily
    UNION ALL SELECT tableoid, oid, xmin::text FROM pg_user_mapping),
  versions AS (
    SELECT class, object, sub, sum(hashtextextended(content, 0)) AS version FROM (
      SELECT class, object, sub, content FROM replagent.relation_rows(ARRAY(TABLE relations))
      UNION ALL SELECT class, object, 0, content FROM others WHERE (object >= 16384 OR class = 'pg_namespace'::regclass)
        AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid) = (class, object) AND deptype IN ('e', 'i'))) r
    GROUP BY 1, 2, 3)
  SELECT class, object, sub,
    jsonb_build_object('type', a.type, 'names', a.object_names, 'args', a.object_args, 'column', t.attname)::text,
    hashtextextended(concat(version, d.description, replagent.omitted(class, object)), 0)
  FROM versions LEFT JOIN pg_description d ON (objoid, classoid, objsubid) = (object, class, sub)
  LEFT JOIN pg_class c ON (c.tableoid, c.oid, c.relkind) = (class, object, 'c')
  LEFT JOIN pg_attribute t ON sub > 0 AND (attrelid, attnum) = (object, sub),
  pg_identify_object_as_address(CASE WHEN c.oid IS NULL THEN class ELSE 'pg_type'::regclass::oid END, coalesce(c.reltype, object), 0) a
  WHERE a.object_names[1] !~ '^pg_temp'
  UNION ALL SELECT 'pg_default_acl'::regclass, 0, 0, '{"type": "default acl"}', hashtextextended(ARRAY(SELECT d FROM pg_default_acl d ORDER BY oid)::text, 0)
$$;

-- Whether a table, or one that inherits from it, is chosen for replication.
CREATE OR REPLACE FUNCTION replagent.needed(relation oid) RETURNS bool LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN EXISTS (SELECT FROM unnest(replagent.descendants(ARRAY[relation])) t WHERE replagent.chosen(t));
END $$;

-- Whether a standby may lack an object, because it rests on a table that is left out.
CREATE OR REPLACE FUNCTION replagent.omitted(class oid, object oid) RETURNS bool LANGUAGE plpgsql STABLE AS $$
BEGIN
  IF NOT replagent.filtered() THEN
    RETURN false;
  END IF;
  RETURN EXISTS (
    WITH RECURSIVE base (classid, objid) AS (
      SELECT class, object
      UNION SELECT next.* FROM base, LATERAL (
        SELECT refclassid, refobjid FROM pg_depend d WHERE (d.classid, d.objid) = (base.classid, base.objid)
        UNION ALL SELECT tableoid, oid FROM pg_rewrite WHERE base.classid = 'pg_class'::regclass AND ev_class = base.objid AND ev_type = '1') next
      WHERE NOT EXISTS (SELECT FROM pg_class c WHERE (c.tableoid, c.oid) = (base.classid, base.objid) AND relkind IN ('r', 'p')))
    SELECT FROM base JOIN pg_class c ON (c.tableoid, c.oid) = (classid, objid) WHERE relkind IN ('r', 'p') AND NOT replagent.needed(c.oid))
  OR EXISTS (
    SELECT FROM pg_constraint k, pg_class c WHERE (k.tableoid, k.oid, k.contype) = (class, object, 'f') AND c.relkind = 'r' AND NOT replagent.chosen(c.oid)
      AND (c.oid = k.confrelid OR c.oid IN (SELECT relid FROM pg_partition_tree(k.confrelid))));
END $$;

-- A description as it is sent.
CREATE OR REPLACE FUNCTION replagent.state(class oid, object oid, sub int, deep bool) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE
  described jsonb := replagent.describe(class, object, sub, deep);
BEGIN
  IF described IS NULL OR (described -> 'optional' = 'true' AND deep) THEN
    RETURN NULL;
  END IF;
  RETURN described || jsonb_build_object('rights', replagent.rights(class, object),
    'optional', coalesce((described -> 'optional')::bool, false) OR replagent.omitted(class, object),
    'replaced', CASE WHEN described ->> 'type' = 'table' AND sub = 0 THEN coalesce(replagent.replaced(object), '') END);
END $$;

-- The same for the agent, which gives back the locks of each object before it takes those of the next.
CREATE OR REPLACE FUNCTION replagent.audited(class oid, object oid, sub int) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE
  described jsonb;
BEGIN
  described := replagent.state(class, object, sub, true);
  RAISE no_data_found;
EXCEPTION WHEN no_data_found THEN
  RETURN described;
END $$;
