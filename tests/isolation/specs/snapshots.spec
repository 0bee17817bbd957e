# A search sees exactly what its statement sees of the table, whatever is written or merged meanwhile.

# The keyring and its login outlive each permutation.
setup
{
  SET client_min_messages = warning;
  CREATE EXTENSION IF NOT EXISTS bsse;
  CREATE TABLE IF NOT EXISTS login (token text);
  DO $$ BEGIN
    IF NOT EXISTS (SELECT FROM login) THEN
      PERFORM bsse_create_keyring('acme', 'ana', 'a long passphrase');
      INSERT INTO login SELECT bsse_login('acme', 'ana', 'a long passphrase');
    END IF;
  END $$;
  CREATE OR REPLACE PROCEDURE log_in() LANGUAGE sql AS $$ SELECT set_config('bsse.session', token, false) FROM login $$;
}
setup
{
  CALL log_in();
  CREATE TABLE note (id int PRIMARY KEY, body bsse_text);
  INSERT INTO note VALUES (1, 'teal oar'), (2, 'teal net');
  DO $$ BEGIN PERFORM bsse_create_search_index('note', ARRAY['body']); END $$;
  INSERT INTO note VALUES (3, 'teal sail');
}
teardown { DROP TABLE note; }

session reader
setup { CALL log_in(); }
step read_committed  { BEGIN ISOLATION LEVEL READ COMMITTED; }
step repeatable_read { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step serializable    { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step snapshot        { SELECT count(*) FROM note; }
step look            { SELECT ARRAY(SELECT id FROM bsse_search('teal')) AS found, ARRAY(SELECT id FROM note WHERE body::text LIKE 'teal%' ORDER BY id) AS in_table; }
step own_write       { INSERT INTO note VALUES (9, 'teal flag'); }
step declare         { DECLARE later CURSOR FOR SELECT ARRAY(SELECT id FROM bsse_search('teal')) AS found, ARRAY(SELECT id FROM note WHERE body::text LIKE 'teal%' ORDER BY id) AS in_table; }
step fetch           { FETCH later; }
step commit          { COMMIT; }

session writer
setup { CALL log_in(); }
step write        { BEGIN; INSERT INTO note VALUES (4, 'teal mast'); DELETE FROM note WHERE id = 1; UPDATE note SET body = 'grey sail' WHERE id = 3; }
step write_commit { COMMIT; }
step prepare      { PREPARE TRANSACTION 'snapshots'; }
step finish       { COMMIT PREPARED 'snapshots'; }
step undo         { ROLLBACK PREPARED 'snapshots'; }

session merger
setup { CALL log_in(); }
step merge   { DO $$ BEGIN PERFORM bsse_merge('note'); END $$; }
step reindex { DO $$ BEGIN PERFORM bsse_reindex('note'); END $$; }

permutation read_committed  look write look write_commit look merge look own_write look commit look
permutation repeatable_read look write look write_commit look merge look own_write look commit look
permutation serializable    look write look write_commit look merge look own_write look commit look

# The worker has cached nothing of the old state, so it reads blocks that the merge has deleted.
permutation repeatable_read snapshot write write_commit merge look commit
permutation serializable    snapshot write write_commit reindex look commit
permutation read_committed  declare write write_commit merge own_write fetch commit

# A prepared transaction counts when it commits, though a merge came between.
permutation write prepare look merge finish look merge look
permutation write prepare merge undo look
