-- The facets of types, routines and the other objects that hang on no relation.

-- Stands for a definition that cannot be written here. No standby has the same, so it takes a new copy.
CREATE OR REPLACE FUNCTION replagent.unwritten() RETURNS jsonb LANGUAGE sql AS $$
  SELECT replagent.facet('definition', gen_random_uuid()::text, NULL)
$$;

CREATE OR REPLACE FUNCTION replagent.of_type(object oid, deep bool) RETURNS SETOF jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE
  t pg_type;
  name text := object::regtype;
  labels text[];
BEGIN
  SELECT * INTO t FROM pg_type WHERE oid = object;
  IF EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = ('pg_type'::regclass, object, 'i')) THEN
    RETURN NEXT 'null';
  ELSIF t.typtype = 'e' THEN
    labels := ARRAY(SELECT quote_literal(enumlabel) FROM pg_enum WHERE enumtypid = object ORDER BY enumsortorder);
    RETURN NEXT replagent.facet('create', '', format('CREATE TYPE %s AS ENUM (%s)', name, array_to_string(labels, ', ')), 'o');
    RETURN QUERY SELECT replagent.facet('value ' || labels[i], '',
      concat('ALTER TYPE ', name, ' ADD VALUE ', labels[i], coalesce(' AFTER ' || labels[i - 1], ' BEFORE ' || labels[i + 1]))) FROM generate_subscripts(labels, 1) i;
    RETURN NEXT replagent.facet('order of values', labels::text, NULL);
  ELSIF t.typtype = 'c' THEN
    RETURN QUERY SELECT replagent.facet('create', '', format('CREATE TYPE %s AS (%s)', name, string_agg(replagent.column_definition(a), ', ' ORDER BY attnum)), 'o')
    FROM pg_attribute a WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped;
  ELSIF t.typtype = 'd' THEN
    RETURN NEXT replagent.facet('create', '', format('CREATE DOMAIN %s AS %s', name, replagent.collated(t.typbasetype, t.typtypmod, t.typcollation)), 'o');
    RETURN QUERY SELECT replagent.facet('default', expression, format('ALTER DOMAIN %s SET DEFAULT %s', name, expression), 'ot', format('ALTER DOMAIN %s DROP DEFAULT', name))
    FROM pg_get_expr(t.typdefaultbin, 0) expression WHERE expression IS NOT NULL;
    -- From version 17 on it is a constraint.
    RETURN NEXT replagent.facet('not null', t.typnotnull::text, CASE WHEN current_setting('server_version_num')::int < 170000 OR NOT t.typnotnull
      THEN format('ALTER DOMAIN %s %s NOT NULL', name, CASE WHEN t.typnotnull THEN 'SET' ELSE 'DROP' END) END, 'o');
  ELSIF t.typtype = 'r' THEN
    RETURN QUERY SELECT replagent.facet('create', '', format('CREATE TYPE %s AS RANGE (%s)', name, concat_ws(', ', 'SUBTYPE = ' || rngsubtype::regtype::text,
      'MULTIRANGE_TYPE_NAME = ' || rngmultitypid::regtype::text, 'COLLATION = ' || nullif(rngcollation, 0)::regcollation::text,
      'SUBTYPE_DIFF = ' || replagent.routine(rngsubdiff), (SELECT format('SUBTYPE_OPCLASS = %s.%I', opcnamespace::regnamespace, opcname) FROM pg_opclass WHERE oid = rngsubopc))))
    FROM pg_range WHERE rngtypid = object AND rngcanonical = 0;
  ELSIF deep THEN
    RETURN NEXT replagent.unwritten();
  END IF;
END $$;

-- A routine's name without its arguments, or NULL for none.
CREATE OR REPLACE FUNCTION replagent.routine(object oid) RETURNS text LANGUAGE sql STABLE AS $$
  SELECT format('%s.%I', pronamespace::regnamespace, proname) FROM pg_proc WHERE oid = object
$$;

CREATE OR REPLACE FUNCTION replagent.operator(object oid) RETURNS text LANGUAGE sql STABLE AS $$
  SELECT format('OPERATOR(%s.%s)', oprnamespace::regnamespace, oprname) FROM pg_operator WHERE oid = object
$$;

CREATE OR REPLACE FUNCTION replagent.aggregate(p pg_proc) RETURNS text LANGUAGE sql STABLE AS $$
  SELECT format('CREATE OR REPLACE AGGREGATE %s(%s) (%s)', replagent.routine(p.oid), coalesce(nullif(pg_get_function_arguments(p.oid), ''), '*'), concat_ws(', ',
    'SFUNC = ' || replagent.routine(aggtransfn), 'STYPE = ' || aggtranstype::regtype::text, 'SSPACE = ' || nullif(aggtransspace, 0),
    'INITCOND = ' || quote_literal(agginitval), 'FINALFUNC = ' || replagent.routine(aggfinalfn), CASE WHEN aggfinalextra THEN 'FINALFUNC_EXTRA' END,
    'FINALFUNC_MODIFY = ' || (modes ->> aggfinalmodify::text), 'COMBINEFUNC = ' || replagent.routine(aggcombinefn),
    'SERIALFUNC = ' || replagent.routine(aggserialfn), 'DESERIALFUNC = ' || replagent.routine(aggdeserialfn),
    'MSFUNC = ' || replagent.routine(aggmtransfn), 'MINVFUNC = ' || replagent.routine(aggminvtransfn), 'MSTYPE = ' || nullif(aggmtranstype, 0)::regtype::text,
    'MSSPACE = ' || nullif(aggmtransspace, 0), 'MINITCOND = ' || quote_literal(aggminitval), 'MFINALFUNC = ' || replagent.routine(aggmfinalfn),
    CASE WHEN aggmfinalextra THEN 'MFINALFUNC_EXTRA' END, 'MFINALFUNC_MODIFY = ' || (modes ->> aggmfinalmodify::text), 'SORTOP = ' || replagent.operator(aggsortop),
    CASE aggkind WHEN 'h' THEN 'HYPOTHETICAL' END, 'PARALLEL = ' || CASE p.proparallel WHEN 's' THEN 'SAFE' WHEN 'r' THEN 'RESTRICTED' END))
  FROM pg_aggregate, CAST('{"r": "READ_ONLY", "s": "SHAREABLE", "w": "READ_WRITE"}' AS jsonb) modes WHERE aggfnoid = p.oid
$$;

-- A newer server may have only later versions of an extension.
CREATE OR REPLACE FUNCTION replagent.extend(extension text, in_schema text, wanted text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  installed text := (SELECT extversion FROM pg_extension WHERE extname = extension);
BEGIN
  IF installed IS NULL THEN
    EXECUTE concat(format('CREATE EXTENSION %I SCHEMA %s', extension, in_schema),
      (SELECT ' VERSION ' || quote_literal(version) FROM pg_available_extension_versions WHERE (name, version) = (extension, wanted)));
  ELSIF NOT EXISTS (SELECT FROM pg_extension_update_paths(extension) WHERE (source, target) = (wanted, installed) AND path IS NOT NULL) THEN
    EXECUTE format('ALTER EXTENSION %I UPDATE TO %L', extension, wanted);
  END IF;
END $$;

CREATE OR REPLACE FUNCTION replagent.of_other(class oid, object oid, target text, deep bool) RETURNS SETOF jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE
  alter_it text := 'ALTER ' || target;
  make text;
  traits text := '';
  p pg_proc;
BEGIN
  IF EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = (class, object, 'i')) THEN
    RETURN NEXT 'null';
    RETURN;
  ELSIF NOT deep THEN
    RETURN;
  END IF;
  CASE class::regclass::text
  WHEN 'pg_namespace' THEN
    make := 'CREATE ' || target;
  WHEN 'pg_proc' THEN
    SELECT * INTO p FROM pg_proc WHERE oid = object;
    make := CASE p.prokind WHEN 'a' THEN replagent.aggregate(p) ELSE pg_get_functiondef(object) END;
    -- The owner makes one whose definition holds expressions, unless that takes a superuser.
    IF NOT p.proleakproof AND p.prosupport = 0 AND (
         ((SELECT lanpltrusted FROM pg_language WHERE oid = p.prolang) AND (p.pronargdefaults > 0 OR p.prosqlbody IS NOT NULL))
         OR EXISTS (SELECT FROM pg_aggregate WHERE aggfnoid = object AND coalesce(agginitval, aggminitval) IS NOT NULL
           AND 'internal'::regtype NOT IN (aggtranstype, aggmtranstype))) THEN
      traits := 'o';
    END IF;
    RETURN NEXT replagent.facet('definition', make, make, traits || 't');
  WHEN 'pg_extension' THEN
    SELECT format('SELECT replagent.extend(%L, %L, %L)', extname, extnamespace::regnamespace, extversion) INTO make FROM pg_extension WHERE oid = object;
    RETURN NEXT replagent.facet('version', (SELECT extversion FROM pg_extension WHERE oid = object), make, 't');
  WHEN 'pg_statistic_ext' THEN
    make := pg_get_statisticsobjdef(object);
    traits := 'o';
    RETURN QUERY SELECT replagent.facet('target', n::text, alter_it || ' SET STATISTICS ' || n) FROM pg_statistic_ext, coalesce(stxstattarget, -1) n WHERE oid = object;
  WHEN 'pg_collation' THEN
    SELECT format('CREATE %s (%s)', target, concat_ws(', ', 'PROVIDER = ' || CASE collprovider WHEN 'i' THEN 'icu' WHEN 'b' THEN 'builtin' ELSE 'libc' END,
      'DETERMINISTIC = ' || collisdeterministic, 'LOCALE = ' || quote_literal(coalesce(j ->> 'colllocale', j ->> 'colliculocale')),
      'LC_COLLATE = ' || quote_literal(collcollate), 'LC_CTYPE = ' || quote_literal(collctype), 'RULES = ' || quote_literal(j ->> 'collicurules')))
    INTO make FROM pg_collation c, to_jsonb(c) j WHERE oid = object;
  WHEN 'pg_cast' THEN
    SELECT concat('CREATE ', target, CASE castmethod WHEN 'f' THEN ' WITH FUNCTION ' || castfunc::regprocedure::text WHEN 'i' THEN ' WITH INOUT' ELSE ' WITHOUT FUNCTION' END,
      CASE castcontext WHEN 'a' THEN ' AS ASSIGNMENT' WHEN 'i' THEN ' AS IMPLICIT' END) INTO make FROM pg_cast WHERE oid = object;
  WHEN 'pg_operator' THEN
    SELECT format('CREATE OPERATOR %s.%s (%s)', oprnamespace::regnamespace, oprname, concat_ws(', ', 'FUNCTION = ' || replagent.routine(oprcode),
      'LEFTARG = ' || nullif(oprleft, 0)::regtype::text, 'RIGHTARG = ' || oprright::regtype::text, 'COMMUTATOR = ' || replagent.operator(oprcom),
      'NEGATOR = ' || replagent.operator(oprnegate), 'RESTRICT = ' || replagent.routine(oprrest), 'JOIN = ' || replagent.routine(oprjoin),
      CASE WHEN oprcanhash THEN 'HASHES' END, CASE WHEN oprcanmerge THEN 'MERGES' END)) INTO make FROM pg_operator WHERE oid = object AND oprcode <> 0;
    -- One that is only named, as another's commutator, is not there yet.
    RETURN NEXT CASE WHEN make IS NULL THEN 'null' ELSE replagent.facet('definition', make, NULL) END;
  WHEN 'pg_ts_config' THEN
    SELECT format('CREATE %s (PARSER = %s.%I)', target, prsnamespace::regnamespace, prsname) INTO make
    FROM pg_ts_config c JOIN pg_ts_parser s ON s.oid = cfgparser WHERE c.oid = object;
    RETURN QUERY SELECT replagent.facet('mapping ' || alias, list, format('%s ALTER MAPPING FOR %I WITH %s', alter_it, alias, list), '', format('%s DROP MAPPING FOR %I', alter_it, alias))
    FROM pg_ts_config c, ts_token_type(cfgparser), LATERAL (
      SELECT string_agg(mapdict::regdictionary::text, ', ' ORDER BY mapseqno) AS list FROM pg_ts_config_map WHERE (mapcfg, maptokentype) = (c.oid, tokid)) m
    WHERE c.oid = object AND list IS NOT NULL;
  WHEN 'pg_ts_dict' THEN
    SELECT format('CREATE %s (TEMPLATE = %s.%I%s)', target, tmplnamespace::regnamespace, tmplname, ', ' || dictinitoption) INTO make
    FROM pg_ts_dict d JOIN pg_ts_template t ON t.oid = dicttemplate WHERE d.oid = object;
    RETURN NEXT replagent.facet('definition', make, NULL);
  WHEN 'pg_foreign_data_wrapper' THEN
    make := 'CREATE ' || target;
    RETURN QUERY SELECT replagent.facet('functions', functions, alter_it || functions) FROM pg_foreign_data_wrapper,
        concat(coalesce(' HANDLER ' || replagent.routine(fdwhandler), ' NO HANDLER'), coalesce(' VALIDATOR ' || replagent.routine(fdwvalidator), ' NO VALIDATOR')) functions WHERE oid = object
      UNION ALL SELECT replagent.options(fdwoptions, alter_it, true) || '{"traits": ""}' FROM pg_foreign_data_wrapper WHERE oid = object;
  WHEN 'pg_foreign_server' THEN
    SELECT concat('CREATE ', target, ' TYPE ' || quote_literal(srvtype), ' FOREIGN DATA WRAPPER ', quote_ident(fdwname)) INTO make
    FROM pg_foreign_server s JOIN pg_foreign_data_wrapper w ON w.oid = srvfdw WHERE s.oid = object;
    RETURN QUERY SELECT replagent.facet('version', quote_nullable(srvversion), format('%s VERSION %L', alter_it, srvversion)) FROM pg_foreign_server WHERE oid = object
      UNION ALL SELECT replagent.options(srvoptions, alter_it, true) || '{"traits": ""}' FROM pg_foreign_server WHERE oid = object;
  WHEN 'pg_user_mapping' THEN
    make := 'CREATE ' || target;
    RETURN QUERY SELECT replagent.options(umoptions, alter_it, true) || '{"traits": ""}' FROM pg_user_mappings WHERE umid = object;
  WHEN 'pg_event_trigger' THEN
    SELECT format('CREATE %s ON %I%s EXECUTE FUNCTION %s', target, evtevent,
      (SELECT ' WHEN TAG IN (' || string_agg(quote_literal(tag), ', ') || ')' FROM unnest(evttags) tag), evtfoid::regprocedure) INTO make FROM pg_event_trigger WHERE oid = object;
    RETURN QUERY SELECT replagent.facet('enabled', evtenabled::text, alter_it || ' ' || replagent.enabling(evtenabled)) FROM pg_event_trigger WHERE oid = object;
  ELSE
    RETURN NEXT replagent.unwritten();
  END CASE;
  IF make IS NOT NULL THEN
    RETURN NEXT replagent.facet('create', '', make, traits);
  END IF;
END $$;
