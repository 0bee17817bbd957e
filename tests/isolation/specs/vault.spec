# A vault's writers take turns, and its readers never wait. A step that waits is shown as <waiting ...>.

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
  CREATE OR REPLACE FUNCTION ask(op text, fields jsonb = jsonb_build_object()) RETURNS jsonb LANGUAGE sql
  RETURN bsse_vault('v', (jsonb_build_object('op', op) || fields)::bsse_jsonb)::jsonb;
  CREATE OR REPLACE PROCEDURE put(id text) LANGUAGE sql
  AS $$ SELECT ask('put', jsonb_build_object('docs', jsonb_build_array(jsonb_build_object('id', id)))) $$;
  CREATE OR REPLACE FUNCTION ids() RETURNS jsonb LANGUAGE sql
  RETURN jsonb_path_query_array(ask('find', jsonb_build_object('query', '*')), '$.hits.id');
}
setup
{
  CALL log_in();
  DO $$ BEGIN PERFORM bsse_create_vault('v', ARRAY['body']); END $$;
  CALL put('first');
}
teardown { DO $$ BEGIN PERFORM bsse_drop_vault('v'); END $$; }

session a
setup { CALL log_in(); }
step a_begin    { BEGIN; }
step a_put      { CALL put('a'); }
step a_compact  { SELECT ask('compact'); }
step a_commit   { COMMIT; }
step a_rollback { ROLLBACK; }

session b
setup { CALL log_in(); }
step b_snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM login; }
step b_put      { CALL put('b'); }
step b_ids      { SELECT ids(); }
step b_check    { SELECT ask('check') -> 'ok' AS ok; }
step b_end      { COMMIT; }

permutation a_begin a_put a_compact b_ids b_check b_put a_commit b_ids
permutation a_begin a_put b_put a_rollback b_ids

# The snapshot keeps the blocks that the merge has deleted.
permutation b_snapshot a_put a_compact b_ids b_check b_put b_end b_ids
