-- Hashes that came from outside the bucket and matched a stored ledger. No write may contradict one.
CREATE TABLE trusted_hashes (
    ledger bigint PRIMARY KEY CHECK (ledger BETWEEN 0 AND 4294967295),
    hash text COLLATE "C" NOT NULL CHECK (hash ~ '^[0-9a-f]{64}$')
);

-- Earlier verdicts list anchored ranges without their hashes. Each range ends at its anchor.
INSERT INTO trusted_hashes
SELECT DISTINCT ledger, hash
FROM verdict, jsonb_path_query(verdict, '$.anchored[*].last ? (@ >= 0 && @ <= 4294967295)') AS last
    JOIN ledgers ON ledger = (last #>> '{}')::numeric::bigint
WHERE hash ~ '^[0-9a-f]{64}$';
