-- Describes any object as a list of facets. Both ends run the same code, and a
-- standby makes the statements of the facets in which it differs.

-- A facet is one property. Make gives the object this value, and undo takes the
-- property away; either may be NULL. The traits are letters:
--   o  it may evaluate the owner's code, so it runs as the owner
--   l  it is made late, once the command's other objects exist
--   u  it is also undone late
--   t  its value is deparsed text, which servers may print differently
--   r  it needs rows that only the command which caused it can bring
CREATE OR REPLACE FUNCTION replagent.facet(key text, value text, make text, traits text = '', undo text = NULL, actor text = NULL)
RETURNS jsonb LANGUAGE sql STABLE AS $$
  SELECT jsonb_build_object('key', key, 'value', value, 'make', make, 'traits', traits, 'undo', undo, 'actor', actor)
$$;

CREATE OR REPLACE FUNCTION replagent.grantee(role oid) RETURNS text LANGUAGE sql STABLE AS $$
  SELECT CASE role WHEN 0 THEN 'PUBLIC' ELSE role::regrole::text END
$$;

-- Each entry's key has those before it, so that a standby keeps their order too.
-- All privileges are called ALL, since newer servers have more of them.
CREATE OR REPLACE FUNCTION replagent.grants(acl aclitem[], kind "char", owner oid, target text, col text = '')
RETURNS SETOF jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE
  item aclitem;
  e record;
  so_far text := 'grant';
BEGIN
  FOREACH item IN ARRAY coalesce(acl, acldefault(kind, owner)) LOOP
    SELECT replagent.grantee(min(grantee)) AS grantee, min(grantor) AS grantor,
      CASE WHEN kind = 'r' AND count(*) = (SELECT count(*) FROM aclexplode(acldefault(kind, owner))) THEN 'ALL'
           ELSE string_agg(privilege_type || col, ', ') END AS held,
      CASE WHEN kind = 'r' AND count(*) FILTER (WHERE is_grantable) = (SELECT count(*) FROM aclexplode(acldefault(kind, owner))) THEN 'ALL'
           ELSE string_agg(privilege_type || col, ', ') FILTER (WHERE is_grantable) END AS passed
    INTO e FROM aclexplode(ARRAY[item]);
    CONTINUE WHEN e.held IS NULL;
    so_far := 'grant ' || hashtextextended(concat_ws('/', so_far, e.grantee, e.grantor::regrole, e.held, e.passed), 0);
    RETURN NEXT replagent.facet(so_far, '',
      concat('GRANT ' || e.held || ' ON ' || target || ' TO ' || e.grantee,
             '; GRANT ' || e.passed || ' ON ' || target || ' TO ' || e.grantee || ' WITH GRANT OPTION'), 'lu',
      format('REVOKE ALL%s ON %s FROM %s CASCADE', col, target, e.grantee), CASE WHEN e.grantor <> owner THEN pg_get_userbyid(e.grantor) END);
  END LOOP;
END $$;

-- Storage parameters, or with generic set the options of a foreign object. Their order is kept as that of grants is.
CREATE OR REPLACE FUNCTION replagent.options(options text[], alter_it text, generic bool = false, prefix text = '')
RETURNS SETOF jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE
  o record;
  so_far text := generic || prefix;
BEGIN
  IF options IS NULL THEN
    RETURN;
  END IF;
  FOR o IN SELECT prefix || quote_ident(option_name) AS name, quote_literal(option_value) AS value FROM pg_options_to_table(options) LOOP
    so_far := format('option %s %s', o.name, hashtextextended(so_far || o.value, 0));
    RETURN NEXT replagent.facet(so_far, '',
      alter_it || format(CASE WHEN generic THEN ' OPTIONS (ADD %s %s)' ELSE ' SET (%s = %s)' END, o.name, o.value),
      -- A standby's table may have no TOAST table to keep them in.
      CASE prefix WHEN '' THEN 'o' ELSE 'ot' END,
      alter_it || format(CASE WHEN generic THEN ' OPTIONS (DROP %s)' ELSE ' RESET (%s)' END, o.name));
  END LOOP;
END $$;

-- How ALTER, DROP and COMMENT spell a type of pg_identify_object.
CREATE OR REPLACE FUNCTION replagent.word(type text) RETURNS text LANGUAGE sql IMMUTABLE AS $$
  SELECT CASE type WHEN 'composite type' THEN 'TYPE' WHEN 'statistics object' THEN 'STATISTICS'
    WHEN 'foreign-data wrapper' THEN 'FOREIGN DATA WRAPPER' WHEN 'table constraint' THEN 'CONSTRAINT'
    WHEN 'domain constraint' THEN 'CONSTRAINT' ELSE upper(type) END
$$;

-- What follows DROP or COMMENT ON, given the columns of pg_identify_object and pg_identify_object_as_address.
CREATE OR REPLACE FUNCTION replagent.target(type text, identity text, names text[], args text[]) RETURNS text LANGUAGE sql STABLE AS $$
  SELECT replagent.word(type) || ' ' || CASE type
    WHEN 'domain constraint' THEN format('%I ON DOMAIN %s', args[1], names[1])
    WHEN 'user mapping' THEN format('FOR %I SERVER %I', names[1], args[1])
    WHEN 'aggregate' THEN regexp_replace(identity, '\(\)$', '(*)')
    WHEN 'transform' THEN format('FOR %s LANGUAGE %I', names[1], args[1])
    ELSE identity END
$$;

-- The column of a catalog whose name ends in a word, such as name or owner.
CREATE OR REPLACE FUNCTION replagent.field(class oid, object oid, ending text) RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
  col name := (SELECT attname FROM pg_attribute WHERE attrelid = class AND attname LIKE '%' || ending ORDER BY attnum LIMIT 1);
  value text;
BEGIN
  IF col IS NOT NULL THEN
    EXECUTE format('SELECT %I FROM %s WHERE oid = $1 ORDER BY age(xmin)', col, class::regclass) INTO value USING object;
  END IF;
  RETURN value;
END $$;

CREATE OR REPLACE FUNCTION replagent.is_users(schema text) RETURNS bool LANGUAGE sql IMMUTABLE AS $$
  SELECT schema !~ '^pg_' AND schema NOT IN ('information_schema', 'replagent')
$$;

CREATE OR REPLACE FUNCTION replagent.is_member(class oid, object oid) RETURNS bool LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN EXISTS (SELECT FROM pg_depend WHERE (classid, objid, objsubid, deptype) = (class, object, 0, 'e'));
END $$;

-- Returns NULL for what is not replicated by itself. Unless deep is set it leaves out
-- definitions, to print which the server locks the relations that they name.
CREATE OR REPLACE FUNCTION replagent.describe(class oid, object oid, sub int, deep bool) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE
  rel pg_class;
  address record;
  what record;
  target text;
  col text;
  owner oid;
  facets jsonb[];
  foreign_made bool;
BEGIN
  IF class = 'pg_default_acl'::regclass THEN
    RETURN jsonb_build_object('type', 'default acl', 'names', '{}'::text[], 'args', '{}'::text[], 'label', 'default privileges', 'rank', 99,
      'deep', deep, 'facets', ARRAY(SELECT replagent.default_grants()),
      'roles', ARRAY(SELECT DISTINCT pg_get_userbyid(r) FROM pg_default_acl, aclexplode(defaclacl), unnest(ARRAY[defaclrole, grantee]) r WHERE r <> 0));
  END IF;
  SELECT * INTO rel FROM pg_class WHERE oid = CASE class
    WHEN 'pg_class'::regclass THEN object
    WHEN 'pg_constraint'::regclass THEN (SELECT conrelid FROM pg_constraint WHERE oid = object)
    WHEN 'pg_trigger'::regclass THEN (SELECT tgrelid FROM pg_trigger WHERE oid = object)
    WHEN 'pg_rewrite'::regclass THEN (SELECT ev_class FROM pg_rewrite WHERE oid = object)
    WHEN 'pg_policy'::regclass THEN (SELECT polrelid FROM pg_policy WHERE oid = object) END ORDER BY age(xmin);
  IF sub > 0 THEN
    SELECT attname INTO col FROM pg_attribute WHERE (attrelid, attnum) = (object, sub) AND NOT attisdropped;
  END IF;
  IF (sub <> 0 AND col IS NULL) OR rel.relpersistence = 't' OR (class = 'pg_class'::regclass AND rel.oid IS NULL) THEN
    RETURN NULL;
  ELSIF rel.relkind = 'c' THEN
    class := 'pg_type'::regclass;
    object := rel.reltype;
  END IF;
  SELECT * INTO what FROM pg_identify_object(class, object, 0);
  SELECT * INTO address FROM pg_identify_object_as_address(class, object, 0);
  what.schema := CASE WHEN rel.oid IS NOT NULL THEN rel.relnamespace::regnamespace::text WHEN what.type = 'schema' THEN what.identity ELSE what.schema END;
  IF what.identity IS NULL OR what.schema ~ '^(pg_(toast|temp)|replagent$)' OR what.type ~ '^(publication|subscription|large object)'
     OR (what.type = 'event trigger' AND what.identity LIKE 'replagent\_%') THEN
    RETURN NULL;
  END IF;
  target := replagent.target(what.type, what.identity, address.object_names, address.object_args);
  owner := CASE WHEN rel.oid IS NOT NULL THEN rel.relowner
    WHEN what.type = 'domain constraint' THEN (SELECT typowner FROM pg_constraint k JOIN pg_type t ON t.oid = contypid WHERE k.oid = object)
    WHEN what.type NOT IN ('extension', 'user mapping') THEN replagent.field(class, object, 'owner')::oid END;
  -- Of what the server or an extension made, only the grants are the user's.
  foreign_made := (object < 16384 AND what.type <> 'schema') OR replagent.is_member(class, object) OR replagent.is_member('pg_class'::regclass, rel.oid)
    OR (what.type = 'schema' AND NOT replagent.is_users(what.identity));
  IF foreign_made THEN
    facets := '{}';
  ELSE
    facets := CASE
      WHEN col IS NOT NULL THEN ARRAY(SELECT replagent.of_column(rel, col, deep))
      WHEN class = 'pg_class'::regclass THEN ARRAY(SELECT replagent.of_relation(rel, deep))
      WHEN class = 'pg_constraint'::regclass THEN ARRAY(SELECT replagent.of_constraint(object, rel, deep))
      WHEN class = 'pg_type'::regclass THEN ARRAY(SELECT replagent.of_type(object, deep))
      WHEN rel.oid IS NOT NULL THEN ARRAY(SELECT replagent.of_attachment(class, object, target, deep))
      ELSE ARRAY(SELECT replagent.of_other(class, object, target, deep)) END;
    -- The server makes it along with something else.
    IF facets[1] = 'null' THEN
      RETURN NULL;
    END IF;
    -- Merely to look at a table's indexes or partition key, the server may evaluate parts of them.
    IF rel.relkind NOT IN ('S', 'c') THEN
      facets := ARRAY(SELECT CASE WHEN f ->> 'key' LIKE 'parent %' THEN f ELSE f || jsonb_build_object('traits', (f ->> 'traits') || 'o') END FROM unnest(facets) f);
    END IF;
    IF col IS NULL AND owner IS NOT NULL AND what.type NOT IN ('index', 'table constraint', 'domain constraint', 'trigger', 'rule', 'policy') THEN
      -- A sequence that belongs to a table changes hands with it.
      facets := replagent.facet('owner', owner::regrole::text, format('ALTER %s OWNER TO %s', target, owner::regrole),
        CASE WHEN rel.relkind = 'S' THEN 'l' ELSE '' END) || facets;
    END IF;
    IF col IS NOT NULL THEN
      target := format('COLUMN %s.%I', rel.oid::regclass, col);
    END IF;
    facets := facets || ARRAY(
      SELECT replagent.facet('comment', description, format('COMMENT ON %s IS %L', target, description), 'l', format('COMMENT ON %s IS NULL', target))
      FROM pg_description WHERE (objoid, classoid, objsubid) = (CASE sub WHEN 0 THEN object ELSE rel.oid END, CASE sub WHEN 0 THEN class ELSE 'pg_class'::regclass::oid END, sub)
      UNION ALL SELECT replagent.facet('security label ' || provider, label, NULL) FROM pg_seclabel WHERE (objoid, classoid, objsubid) = (object, class, sub));
  END IF;
  facets := facets || ARRAY(SELECT replagent.privileges(class, object, rel, col, owner, what.identity));
  RETURN jsonb_build_object('type', what.type, 'names', address.object_names, 'args', address.object_args, 'column', col,
    'label', concat('column ' || quote_ident(col) || ' of ', what.type, ' ', what.identity), 'deep', deep, 'facets', facets,
    'schema', (parse_ident(what.schema))[1], 'owner', CASE WHEN owner IS NOT NULL THEN pg_get_userbyid(owner) END, 'optional', foreign_made,
    'rank', CASE WHEN col IS NOT NULL THEN 7 ELSE CASE what.type WHEN 'schema' THEN 0 WHEN 'extension' THEN 1 WHEN 'sequence' THEN 3
      WHEN 'table' THEN 4 WHEN 'foreign table' THEN 4 WHEN 'view' THEN 5 WHEN 'materialized view' THEN 5 WHEN 'index' THEN 11
      WHEN 'table constraint' THEN (SELECT CASE contype WHEN 'n' THEN 8 WHEN 'c' THEN 9 WHEN 'f' THEN 12 ELSE 10 END FROM pg_constraint WHERE oid = object)
      ELSE CASE WHEN rel.relkind <> 'c' OR what.type IN ('statistics object', 'domain constraint') THEN 13 ELSE 2 END END END,
    'depth', replagent.depth(rel.oid),
    -- The first superuser is never recorded as something that an object refers to.
    'roles', ARRAY(SELECT rolname FROM pg_roles WHERE oid = ANY (ARRAY(
      SELECT refobjid FROM pg_shdepend WHERE (dbid, classid, objid) = ((SELECT oid FROM pg_database WHERE datname = current_database()), class, object))
      || owner || CASE WHEN strpos(facets::text, ' TO ' || 10::regrole::text) > 0 THEN 10::oid END)));
END $$;

CREATE OR REPLACE FUNCTION replagent.depth(relation oid) RETURNS int LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN coalesce((SELECT max(replagent.depth(inhparent)) + 1 FROM pg_inherits WHERE inhrelid = relation), 0);
END $$;

CREATE OR REPLACE FUNCTION replagent.privileges(class oid, object oid, rel pg_class, col text, owner oid, identity text)
RETURNS SETOF jsonb LANGUAGE plpgsql STABLE AS $$
BEGIN
  IF col IS NOT NULL THEN
    RETURN QUERY SELECT replagent.grants(attacl, 'c', owner, 'TABLE ' || identity, format(' (%I)', col))
    FROM pg_attribute WHERE (attrelid, attname) = (rel.oid, col::name) AND attacl IS NOT NULL;
  ELSIF class = 'pg_class'::regclass AND rel.relkind = 'S' THEN
    RETURN QUERY SELECT replagent.grants(rel.relacl, 's', owner, 'SEQUENCE ' || identity);
  ELSIF class = 'pg_class'::regclass AND rel.relkind NOT IN ('i', 'I') THEN
    RETURN QUERY SELECT replagent.grants(rel.relacl, 'r', owner, 'TABLE ' || identity);
  ELSIF class <> 'pg_class'::regclass THEN
    RETURN QUERY SELECT replagent.grants(replagent.field(class, object, 'acl')::aclitem[], k.kind::"char", owner, k.word || ' ' || identity)
    FROM (VALUES ('pg_proc', 'f', 'ROUTINE'), ('pg_type', 'T', 'TYPE'), ('pg_namespace', 'n', 'SCHEMA'), ('pg_language', 'l', 'LANGUAGE'),
      ('pg_foreign_server', 'S', 'FOREIGN SERVER'), ('pg_foreign_data_wrapper', 'F', 'FOREIGN DATA WRAPPER')) k (catalog, kind, word)
    WHERE k.catalog::regclass = class;
  END IF;
END $$;

-- Default privileges, as their differences from the built-in ones.
CREATE OR REPLACE FUNCTION replagent.default_grants() RETURNS SETOF jsonb LANGUAGE sql STABLE AS $$
  SELECT replagent.facet(format(CASE WHEN given THEN give ELSE take END, list), '', format(CASE WHEN given THEN give ELSE take END, list), '',
    format(CASE WHEN given THEN take ELSE give END, list))
  FROM (
    SELECT a.given, format('%s GRANT %%s ON %s TO %s%s', head, kind, grantee, CASE WHEN a.is_grantable THEN ' WITH GRANT OPTION' END) AS give,
      format('%s REVOKE %%s ON %s FROM %s', head, kind, grantee) AS take,
      CASE WHEN count(*) = (SELECT count(*) FROM aclexplode(acldefault(letter, role)) u WHERE u.grantee = role) THEN 'ALL'
           ELSE string_agg(a.privilege_type, ', ' ORDER BY a.privilege_type) END AS list
    FROM (SELECT defaclrole AS role, defaclacl AS acl, defaclnamespace = 0 AS global, translate(defaclobjtype::text, 'S', 's')::"char" AS letter,
            replace(concat('ALTER DEFAULT PRIVILEGES FOR ROLE ', defaclrole::regrole, ' IN SCHEMA ' || nullif(defaclnamespace, 0)::regnamespace::text), '%', '%%') AS head,
            CASE defaclobjtype WHEN 'r' THEN 'TABLES' WHEN 'S' THEN 'SEQUENCES' WHEN 'f' THEN 'FUNCTIONS' WHEN 'T' THEN 'TYPES'
              WHEN 'n' THEN 'SCHEMAS' ELSE 'LARGE OBJECTS' END AS kind
          FROM pg_default_acl) d, acldefault(letter, role) usual,
      LATERAL (SELECT given, replace(replagent.grantee(grantee), '%', '%%') AS grantee, privilege_type, is_grantable FROM (
        (SELECT true AS given, * FROM aclexplode(acl) EXCEPT SELECT true, * FROM aclexplode(usual) WHERE global)
        UNION ALL (SELECT false, * FROM aclexplode(usual) WHERE global EXCEPT SELECT false, * FROM aclexplode(acl))) e) a
    GROUP BY head, kind, role, letter, a.given, grantee, a.is_grantable) s
  ORDER BY given, give
$$;

-- Finds here the object that a description names. The lookup's lock is given back.
CREATE OR REPLACE FUNCTION replagent.find(wanted jsonb, OUT class oid, OUT object oid, OUT sub int) LANGUAGE plpgsql STABLE AS $$
BEGIN
  sub := 0;
  IF wanted ->> 'type' = 'default acl' THEN
    class := 'pg_default_acl'::regclass;
    object := 0;
    RETURN;
  END IF;
  BEGIN
    SELECT classid, objid INTO class, object FROM pg_get_object_address(wanted ->> 'type',
      ARRAY(SELECT jsonb_array_elements_text(wanted -> 'names')), ARRAY(SELECT jsonb_array_elements_text(wanted -> 'args')));
    RAISE no_data_found;
  EXCEPTION WHEN no_data_found OR undefined_table OR undefined_object OR undefined_function OR invalid_schema_name OR wrong_object_type THEN
  END;
  IF wanted ->> 'column' IS NOT NULL THEN
    SELECT 'pg_class'::regclass, attrelid, attnum INTO class, object, sub FROM pg_attribute
    WHERE attrelid = coalesce((SELECT typrelid FROM pg_type WHERE oid = object AND class = 'pg_type'::regclass), object)
      AND attname = (wanted ->> 'column')::name;
  END IF;
END $$;

-- The facets that this database has for the object that a description names, or NULL.
CREATE OR REPLACE FUNCTION replagent.look(wanted jsonb) RETURNS jsonb LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET enable_seqscan = on SET enable_hashjoin = on SET enable_mergejoin = on AS $$
DECLARE
  found record := replagent.find(wanted);
  facets jsonb;
BEGIN
  IF found.object IS NOT NULL THEN
    facets := replagent.describe(found.class, found.object, found.sub, coalesce((wanted -> 'deep')::bool, false)) -> 'facets';
    RAISE no_data_found;
  END IF;
  RETURN NULL;
EXCEPTION WHEN no_data_found THEN
  RETURN facets;
END $$;

-- Whether an object is here, and is not one that goes only with another. Actor is the owner of the table that it is part of.
CREATE OR REPLACE FUNCTION replagent.droppable(wanted jsonb, OUT droppable bool, OUT actor text) LANGUAGE sql AS $$
  SELECT object IS NOT NULL
    AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, objsubid) = (class, object, sub) AND deptype IN ('i', 'e', 'P'))
    AND NOT EXISTS (SELECT FROM pg_attribute a JOIN pg_class c ON c.oid = a.attrelid
      WHERE sub > 0 AND (attrelid, attnum) = (object, sub) AND (attinhcount > 0 OR c.reloftype <> 0))
    AND NOT EXISTS (SELECT FROM pg_constraint WHERE class = 'pg_constraint'::regclass AND oid = object AND coninhcount > 0),
    coalesce((SELECT pg_get_userbyid(relowner) FROM pg_class WHERE oid = CASE WHEN sub > 0 THEN object
      ELSE (SELECT conrelid FROM pg_constraint WHERE (tableoid, oid) = (class, object)) END), '')
  FROM replagent.find(wanted)
$$;
