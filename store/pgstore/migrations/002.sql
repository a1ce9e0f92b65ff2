-- Only indexes change, so a replica of the previous release can go on until it is replaced.

-- Each distinct key of a GIN index takes dozens of bytes, and Chinese text has about two
-- new grams for each character. So the index keeps grams in 16,384 buckets, in which an
-- entry takes a byte or two. The last gram is the owner's, and stays whole.
CREATE FUNCTION nanoagent_buckets(grams integer[]) RETURNS integer[]
    LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
    AS 'SELECT ARRAY(SELECT gram & 16383 FROM unnest(grams) gram) || grams[cardinality(grams)]';

-- The old index goes last, so that searches go on while the new one is built.
CREATE INDEX nanoagent_history_buckets ON nanoagent_history USING gin (nanoagent_buckets(grams))
    WITH (gin_pending_list_limit = 256);
DROP INDEX nanoagent_history_grams;
ALTER INDEX nanoagent_history_buckets RENAME TO nanoagent_history_grams;

-- Pages of sessions are read in the order of their ids, of which an index can hold only the start.
DROP INDEX nanoagent_sessions_owner;
CREATE INDEX nanoagent_sessions_owner ON nanoagent_sessions (owner_hash, substr(id, 1, 256));
