\set number 7919 * random(1, :rows)
SELECT id FROM account WHERE number = :number;
