-- Keeps tables published, within the transaction that makes or alters them.
--
-- It writes the catalog itself. ALTER PUBLICATION would lock the publication
-- until commit, so that transactions which create tables would queue, and could
-- deadlock; and ALTER TABLE would fire the user's own event triggers.

CREATE OR REPLACE FUNCTION replagent.publication() RETURNS oid LANGUAGE sql STABLE AS $$
  SELECT oid FROM pg_publication WHERE pubname = 'replagent'
$$;

-- False on a standby, and in the agent's own sessions.
CREATE OR REPLACE FUNCTION replagent.capturing() RETURNS bool LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN EXISTS (SELECT FROM pg_publication_rel WHERE (prrelid, prpubid) = (to_regclass('replagent.log'), replagent.publication()))
    AND NOT (current_setting('application_name') LIKE 'replagent pid %' AND (SELECT rolsuper FROM pg_roles WHERE rolname = session_user));
END $$;

-- With no slot, as in a database restored from a dump, the triggers only keep published tables' updates working.
CREATE OR REPLACE FUNCTION replagent.recording() RETURNS bool LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN EXISTS (SELECT FROM pg_get_replication_slots() s JOIN pg_database d ON d.oid = s.datoid
    WHERE d.datname = current_database() AND s.slot_name = 'replagent_' || d.oid);
END $$;

CREATE OR REPLACE FUNCTION replagent.write(kind text, body text) RETURNS void LANGUAGE plpgsql SET lock_timeout = 0 SET enable_seqscan = off AS $$
DECLARE
  place tid;
BEGIN
  INSERT INTO replagent.log (kind, body) SELECT kind, body WHERE replagent.recording() RETURNING ctid INTO place;
  DELETE FROM replagent.log WHERE ctid = place;
END $$;

-- The replica identity that the agent replaced. What the capture knows is kept as a comment
-- on the table's entry in the publication, where '' means that the user has chosen FULL since.
CREATE OR REPLACE FUNCTION replagent.replaced(relation oid) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN nullif(coalesce(
    (SELECT description FROM pg_publication_rel r JOIN pg_description ON (objoid, classoid) = (r.oid, r.tableoid)
     WHERE (prrelid, prpubid) IN ((relation, replagent.publication()), (0, relation))),
    obj_description(replagent.publication(), 'pg_publication')::jsonb -> 'identities' ->> relation::text), '');
END $$;

CREATE OR REPLACE FUNCTION replagent.note_replaced(entry oid, identity text) RETURNS void LANGUAGE sql AS $$
  DELETE FROM pg_description WHERE (objoid, classoid) = (entry, 'pg_publication_rel'::regclass);
  INSERT INTO pg_description SELECT entry, 'pg_publication_rel'::regclass, 0, identity WHERE identity IS NOT NULL;
$$;

-- Writing the row also makes every session, and the slot, read the table's publications again.
CREATE OR REPLACE FUNCTION replagent.set_identity(relation oid, identity "char") RETURNS void LANGUAGE sql AS $$
  UPDATE pg_index SET indisreplident = false WHERE indrelid = relation AND indisreplident AND identity <> 'i';
  UPDATE pg_class SET relreplident = identity WHERE oid = relation;
$$;

-- The published tables that the running SQL names in an ALTER TABLE which has a phrase. It is only
-- ever a hint: text cannot be told from a comment, so it is limited to tables of the session's own.
CREATE OR REPLACE FUNCTION replagent.named(phrase text) RETURNS oid[] LANGUAGE plpgsql STABLE AS $$
DECLARE
  context text;
  name constant text := '"(?:[^"]|"")+"|[^\s".;]+';
BEGIN
  GET DIAGNOSTICS context = PG_CONTEXT;
  context := context || ';' || coalesce(current_query(), '');
  IF context !~* phrase THEN
    RETURN '{}';
  END IF;
  RETURN ARRAY(
    SELECT DISTINCT c.oid FROM string_to_table(context, ';') statement,
      regexp_matches(statement, format('alter\s+table\s+(?:if\s+exists\s+)?(?:only\s+)?(?:(?:%s)\s*\.\s*)*(%1$s)', name), 'gi') m, pg_class c
    WHERE statement ~* phrase AND c.relkind = 'r' AND pg_has_role(session_user, c.relowner, 'MEMBER')
      AND c.relname = (CASE WHEN m[1] LIKE '"%' THEN replace(substr(m[1], 2, length(m[1]) - 2), '""', '"') ELSE lower(m[1]) END)::name);
END $$;

-- Publishes a table with a replica identity, or takes it out. Returns joined, left or NULL.
CREATE OR REPLACE FUNCTION replagent.settle(relation oid, claimed bool) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  c pg_class;
  publication oid := replagent.publication();
  entry pg_publication_rel;
  was text := CASE WHEN NOT claimed THEN replagent.replaced(relation) END;
  identity "char";
  keyed bool;
  outcome text;
BEGIN
  SELECT * INTO c FROM pg_class WHERE oid = relation ORDER BY age(xmin);
  SELECT * INTO entry FROM pg_publication_rel WHERE (prrelid, prpubid) IN ((relation, publication), (0, relation));
  identity := CASE WHEN c.relreplident <> 'f' THEN c.relreplident WHEN was = 'DEFAULT' THEN 'd' WHEN was = 'NOTHING' THEN 'n' ELSE 'f' END;
  keyed := EXISTS (
    SELECT FROM pg_index i WHERE indrelid = relation AND indisvalid AND indimmediate AND CASE identity WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END
      AND (SELECT relam FROM pg_class WHERE oid = indexrelid) = 403
      AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = relation AND attnum = ANY (indkey[0:indnkeyatts - 1]) AND attgenerated <> ''));
  -- With a virtual column, no identity but a key lets updates through.
  IF c.relpersistence <> 'p' OR NOT replagent.chosen(relation)
     OR (NOT keyed AND EXISTS (SELECT FROM pg_attribute WHERE attrelid = relation AND attgenerated = 'v')) THEN
    IF entry.oid IS NULL THEN
      RETURN NULL;
    END IF;
    PERFORM replagent.note_replaced(entry.oid, NULL);
    DELETE FROM pg_depend WHERE (classid, objid) = ('pg_publication_rel'::regclass, entry.oid);
    DELETE FROM pg_publication_rel WHERE oid = entry.oid;
    PERFORM replagent.set_identity(relation, identity);
    RETURN 'left';
  ELSIF entry.oid IS NULL AND NOT replagent.recording() THEN
    RETURN NULL;
  ELSIF entry.oid IS NULL THEN
    entry.oid := pg_nextoid('pg_publication_rel', 'oid', 'pg_publication_rel_oid_index');
    INSERT INTO pg_publication_rel (oid, prpubid, prrelid) VALUES (entry.oid, publication, relation);
    INSERT INTO pg_depend VALUES ('pg_publication_rel'::regclass, entry.oid, 0, 'pg_publication'::regclass, publication, 0, 'a'),
      ('pg_publication_rel'::regclass, entry.oid, 0, 'pg_class'::regclass, relation, 0, 'a');
    outcome := 'joined';
  ELSIF entry.prrelid = 0 THEN
    UPDATE pg_publication_rel SET prrelid = relation, prpubid = publication WHERE oid = entry.oid;
  END IF;
  IF NOT keyed AND identity <> 'f' THEN
    was := CASE identity WHEN 'n' THEN 'NOTHING' ELSE 'DEFAULT' END;
    identity := 'f';
  ELSIF keyed THEN
    was := NULL;
  END IF;
  IF was IS DISTINCT FROM replagent.replaced(relation) THEN
    PERFORM replagent.note_replaced(entry.oid, coalesce(was, ''));
  END IF;
  IF identity <> c.relreplident OR entry.prpubid IS DISTINCT FROM publication THEN
    PERFORM replagent.set_identity(relation, identity);
  END IF;
  RETURN outcome;
END $$;
