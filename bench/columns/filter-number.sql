SELECT count(*) FROM ledger WHERE amount < 500;
