-- Gives a random row a new address, and says so in the ledger.
\set id random(1, :rows)
SELECT n, address(n, :quoted) AS email FROM nextval('addresses') n \gset
BEGIN;
UPDATE account SET email = :email, changes = changes + 1 WHERE id = :id;
INSERT INTO ledger (action, id, address) VALUES ('update', :id, :n);
COMMIT;
