-- $3 trades in each ledger from $1 to $2, among the 3,000 assets in $4 and the accounts in $5. The
-- first two assets are USDC and XLM. As on pubnet, 12% of trades are between those, 20% more have
-- USDC and 30% more XLM, over half are worth less than a cent, and 93% less than a dollar.
WITH drawn AS MATERIALIZED (
    SELECT ledger, closed_at, n, random() AS kind, random() AS size, random() AS venue,
        random() < 0.5 AS is_sale,
        2 + floor(2998 * random() ^ 4)::int AS asset,
        floor(3 * random())::int AS partner,
        floor(100000 * random() ^ 6)::int AS taker,
        -- One in a hundred is far off.
        CASE WHEN random() < 0.01 THEN 10 ^ (2 * random() - 1) ELSE 0.999 + 0.002 * random() END AS noise
    FROM ledgers, generate_series(0, $3 - 1) AS n
    WHERE ledger BETWEEN $1 AND $2
), paired AS (
    SELECT *,
        CASE WHEN kind < 0.12 THEN 1 ELSE asset END AS base,
        CASE WHEN kind < 0.32 THEN 0 WHEN kind < 0.62 THEN 1 ELSE 2 + (asset + partner) % 199 END AS quote,
        10 ^ CASE WHEN size < 0.93 THEN 5 * size / 0.93 - 5
            ELSE (size - 0.93) / 0.07 * CASE WHEN kind < 0.12 THEN 3.6 ELSE 2 END END AS dollars
    FROM drawn
), priced AS (
    -- An asset's price is $1 over its number times four, and USDC's is $1.
    SELECT *,
        encode(substr($4, 56 * base + 1, 56), 'escape') AS base_key,
        encode(substr($4, 56 * quote + 1, 56), 'escape') AS quote_key,
        ceil(1e7 * dollars * 4 * base * noise) AS base_amount,
        ceil(1e7 * dollars * greatest(4 * quote, 1)) AS quote_amount
    FROM paired WHERE base <> quote
)
INSERT INTO trades
SELECT
    CASE WHEN venue < 0.97 THEN 'sdex' WHEN venue < 0.99 THEN 'aquarius' ELSE 'soroswap' END,
    lpad(((ledger << 32) | ((n + 1) << 12))::text, 19, '0') || '-00000',
    ledger, closed_at, 'proven', encode(sha256(int8send(ledger * 1000 + n)), 'hex'), n, 0, NULL,
    CASE WHEN is_sale THEN base_key ELSE quote_key END,
    CASE WHEN is_sale THEN base_amount ELSE quote_amount END,
    CASE WHEN is_sale THEN quote_key ELSE base_key END,
    CASE WHEN is_sale THEN quote_amount ELSE base_amount END,
    encode(substr($5, 56 * taker + 1, 56), 'escape'), NULL, NULL
FROM priced
ORDER BY ledger, n
