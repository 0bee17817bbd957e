-- A digest of the one page of entries that each blind index of `person` has, less the header's
-- LSN, checksum and flags.
CHECKPOINT;
SELECT amname, encode(sha256(pg_read_binary_file(pg_relation_filepath(indexrelid), 8192 + 12, 8192 - 12)), 'hex')
FROM pg_index JOIN pg_class c ON c.oid = indexrelid JOIN pg_am a ON a.oid = relam
WHERE indrelid = 'person'::regclass AND NOT indisprimary
ORDER BY 1, 2;
