# Building, renaming and truncating while other transactions are under way.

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

session old
setup { CALL log_in(); }
step begin  { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM login; }
step write  { INSERT INTO note VALUES (9, 'teal flag'); }
step search { SELECT ARRAY(SELECT id FROM bsse_search('teal')) AS found, ARRAY(SELECT id FROM note ORDER BY id) AS in_table; }
step commit { COMMIT; }
step empty  { TRUNCATE note; }

session dba
setup { CALL log_in(); }
step drop     { DO $$ BEGIN PERFORM bsse_drop_search_index('note'); END $$; }
step create   { DO $$ BEGIN PERFORM bsse_create_search_index('note', ARRAY['body']); END $$; }
step insert   { INSERT INTO note VALUES (4, 'teal mast'); }
step rename   { ALTER TABLE note RENAME body TO text; }
step truncate { TRUNCATE note; }

# A build waits for writers. A writer whose snapshot is older than the index still feeds it.
permutation drop begin write create commit search
permutation drop begin create write commit search
permutation begin rename search commit
# TRUNCATE is not bound by snapshots, and nor is what it does to the index.
permutation begin truncate search commit
permutation begin insert empty commit search
