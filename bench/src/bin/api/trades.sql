-- $3 trades in each ledger from $1 to $2, among the assets in $4, accounts in $5 and pools in $6.
-- A power of a uniform draw makes the first few of each take most of the trades.
WITH drawn AS MATERIALIZED (
    SELECT ledger, closed_at, n / 3 AS tx_index, n % 3 AS fill,
        random() AS venue,
        random() < 0.5 AS is_sale,
        floor(5000 * random() ^ 20)::int AS one_asset,
        floor(4999 * random() ^ 5)::int AS other_asset,
        floor(100000 * random() ^ 6)::int AS taker,
        floor(100000 * random() ^ 8)::int AS maker,
        floor(500 * random() ^ 4)::int AS pool
    FROM ledgers, generate_series(0, $3 - 1) AS n
    WHERE ledger BETWEEN $1 AND $2
), named AS (
    SELECT *,
        encode(substr($4, 56 * one_asset + 1, 56), 'escape') AS one,
        encode(substr($4, 56 * (other_asset + (other_asset >= one_asset)::int) + 1, 56), 'escape')
            AS other,
        venue < 0.97 AS is_classic
    FROM drawn
)
INSERT INTO trades
SELECT
    CASE WHEN is_classic THEN 'sdex' WHEN venue < 0.99 THEN 'aquarius'
        WHEN venue < 0.9995 THEN 'soroswap' ELSE 'phoenix' END,
    lpad(((ledger << 32) | ((tx_index + 1) << 12))::text, 19, '0') || '-' || lpad(fill::text, 5, '0'),
    ledger, closed_at, 'proven',
    encode(sha256(int8send(ledger * 1000 + tx_index)), 'hex'), tx_index, 0, NULL,
    CASE WHEN is_sale THEN one ELSE other END, floor(10 ^ (2 + 9 * random())),
    CASE WHEN is_sale THEN other ELSE one END, floor(10 ^ (2 + 9 * random())),
    encode(substr($5, 56 * taker + 1, 56), 'escape'),
    CASE WHEN is_classic THEN encode(substr($5, 56 * maker + 1, 56), 'escape') END,
    CASE WHEN NOT is_classic THEN encode(substr($6, 56 * pool + 1, 56), 'escape') END
FROM named
ORDER BY ledger, tx_index, fill
