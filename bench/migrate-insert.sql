-- Adds a row, and tries to add another with the same address.
SELECT n, address(n, :quoted) AS email FROM nextval('addresses') n \gset
BEGIN;
INSERT INTO account VALUES (:n, :email, 0);
INSERT INTO ledger (action, id, address) VALUES ('insert', :n, :n);
COMMIT;
\set twin -:n
INSERT INTO account VALUES (:twin, :email, 0) ON CONFLICT (email) DO NOTHING;
