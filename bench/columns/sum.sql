SELECT sum(amount) FROM ledger;
