\set id random(1, :rows)
SELECT * FROM account WHERE id = :id;
