-- A read-only default yields to BEGIN READ WRITE, which some drivers send unasked. This refuses
-- commands wherever the agent's trigger on each table refuses rows, unless a superuser has turned
-- the default off on purpose. A database restored from a standby's dump lacks that default.
CREATE OR REPLACE FUNCTION replagent.refuse_command() RETURNS event_trigger LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  IF current_setting('is_superuser')::bool AND NOT current_setting('default_transaction_read_only')::bool THEN
    RETURN;
  END IF;
  IF EXISTS (SELECT FROM pg_db_role_setting s JOIN pg_database d ON d.oid = s.setdatabase
      WHERE d.datname = current_database() AND s.setrole = 0 AND 'default_transaction_read_only=on' = ANY (s.setconfig))
    AND EXISTS (SELECT FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace
      WHERE (n.nspname, p.proname) = ('replagent', 'refuse') AND p.prosrc LIKE '%RAISE%') THEN
    RAISE read_only_sql_transaction USING MESSAGE = format('cannot execute %s on a read-only replica', tg_tag),
      HINT = 'Write to the primary. This database is a standby of replagent, or is changing role.';
  END IF;
END $$;
