# Writers wait neither for each other nor for a merge, and a merge fails none of them. A step that
# waited would be shown as <waiting ...>.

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

session a
setup { CALL log_in(); }
step a_read_committed  { BEGIN ISOLATION LEVEL READ COMMITTED; SELECT FROM login; }
step a_repeatable_read { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM login; }
step a_serializable    { BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT FROM login; }
step a_write  { INSERT INTO note VALUES (10, 'teal mast'), (11, NULL); }
step a_change { UPDATE note SET body = 'grey oar' WHERE id = 1; }
step a_look   { SELECT ARRAY(SELECT id FROM bsse_search('teal')) AS found, ARRAY(SELECT id FROM note WHERE body::text LIKE 'teal%' ORDER BY id) AS in_table; }
step a_commit { COMMIT; }

session b
setup { CALL log_in(); }
step b_read_committed  { BEGIN ISOLATION LEVEL READ COMMITTED; SELECT FROM login; }
step b_repeatable_read { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM login; }
step b_serializable    { BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT FROM login; }
step b_write  { INSERT INTO note VALUES (20, 'teal mast'), (21, NULL); }
step b_change { DELETE FROM note WHERE id = 3; }
step b_look   { SELECT ARRAY(SELECT id FROM bsse_search('teal')) AS found, ARRAY(SELECT id FROM note WHERE body::text LIKE 'teal%' ORDER BY id) AS in_table; }
step b_commit { COMMIT; }

session merger
setup { CALL log_in(); }
step merge        { BEGIN; DO $$ BEGIN PERFORM bsse_merge('note'); END $$; }
step merge_commit { COMMIT; }

permutation a_read_committed  b_read_committed  a_write merge b_write a_change b_change a_commit merge_commit b_look b_commit merge merge_commit a_look
permutation a_repeatable_read b_repeatable_read a_write merge b_write a_change b_change a_commit merge_commit b_look b_commit merge merge_commit a_look
permutation a_serializable    b_serializable    a_write merge b_write merge_commit b_commit a_commit a_look
permutation a_serializable    a_look merge a_change merge_commit a_write a_look a_commit a_look

# A search is a read like any other: two that miss each other's rows cannot both commit.
permutation a_serializable b_serializable a_look b_look a_write b_write a_commit b_commit
