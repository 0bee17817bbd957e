\set id random(1, :rows)
BEGIN;
DELETE FROM account WHERE id = :id;
INSERT INTO ledger (action, id, address) VALUES ('delete', :id, 0);
COMMIT;
