SELECT name FROM account WHERE id <= 10000;
