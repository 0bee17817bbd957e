SELECT sum(id * place) FROM (SELECT id, row_number() OVER (ORDER BY amount, id) AS place FROM ledger) sorted;
