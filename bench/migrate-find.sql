-- Finds row 0, which nobody changes, by its address. \gset fails unless there is one such row.
SELECT address(0, :quoted) AS email \gset
SELECT id FROM account WHERE email = :email \gset
