-- Checkpoints and verification: what users call.

CREATE FUNCTION bsse_checkpoint(source regclass) RETURNS text
LANGUAGE c AS 'MODULE_PATHNAME', 'checkpoint_wrapper';

CREATE FUNCTION bsse_verify(source regclass, checkpoint text DEFAULT NULL)
RETURNS TABLE (row_count bigint, value_count bigint, segments bigint, blocks bigint, pending bigint)
LANGUAGE c ROWS 1 AS 'MODULE_PATHNAME', 'verify_wrapper';

-- Either of those, for a sealed client. The result opens for it alone.
CREATE FUNCTION bsse.answer_challenge(source regclass, verifies boolean, challenge text) RETURNS bsse_bytea
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'answer_challenge_wrapper';
