\set card 7907 * random(1, :rows)
SELECT id FROM account WHERE card = :card;
