SELECT count(*) FROM ledger WHERE memo LIKE 'abc%';
