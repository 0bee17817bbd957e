SELECT sum(id * place) FROM (SELECT id, row_number() OVER (ORDER BY memo, id) AS place FROM ledger) sorted;
