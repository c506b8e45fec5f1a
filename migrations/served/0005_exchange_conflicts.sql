-- Trades that came with the id of another trade. They are in no candle.
CREATE TABLE exchange_conflicts (
    LIKE exchange_trades,
    PRIMARY KEY (venue, pair, trade_id, price, amount, side)
);

-- Kraken accepts several names for one market. Each market's rows move to the name on its socket.
CREATE TEMPORARY TABLE kraken_names ON COMMIT DROP AS
SELECT old, new FROM (
    SELECT pair AS old,
        string_agg(CASE bare WHEN 'XBT' THEN 'BTC' WHEN 'XDG' THEN 'DOGE' ELSE bare END, '/'
            ORDER BY place) AS new
    FROM exchange_markets,
        unnest(string_to_array(pair, '/')) WITH ORDINALITY AS assets(asset, place),
        regexp_replace(asset,
            '^(?:X(ETC|ETH|LTC|MLN|REP|XBT|XDG|XLM|XMR|XRP|ZEC)|Z(AUD|CAD|EUR|GBP|JPY|USD))$',
            '\1\2') AS bare
    WHERE venue = 'kraken'
    GROUP BY pair
) names
WHERE old <> new;

INSERT INTO exchange_markets AS kept (venue, pair, wanted_since, heard_at)
SELECT venue, new, min(wanted_since), max(heard_at)
FROM exchange_markets JOIN kraken_names ON (venue, pair) = ('kraken', old)
GROUP BY venue, new
ON CONFLICT (venue, pair) DO UPDATE SET
    wanted_since = least(kept.wanted_since, excluded.wanted_since),
    heard_at = greatest(kept.heard_at, excluded.heard_at);

INSERT INTO exchange_trades
SELECT venue, new, trade_id, traded_at, price, amount, side
FROM exchange_trades JOIN kraken_names ON (venue, pair) = ('kraken', old)
ON CONFLICT DO NOTHING;

INSERT INTO exchange_conflicts
SELECT it.venue, new, it.trade_id, it.traded_at, it.price, it.amount, it.side
FROM exchange_trades it JOIN kraken_names ON (it.venue, it.pair) = ('kraken', old)
JOIN exchange_trades kept ON (kept.venue, kept.pair, kept.trade_id) = ('kraken', new, it.trade_id)
WHERE (it.price, it.amount, it.side) <> (kept.price, kept.amount, kept.side)
ON CONFLICT DO NOTHING;

DELETE FROM exchange_trades USING kraken_names WHERE (venue, pair) = ('kraken', old);
DELETE FROM exchange_markets USING kraken_names WHERE (venue, pair) = ('kraken', old);
DELETE FROM exchange_candles USING kraken_names WHERE venue = 'kraken' AND pair IN (old, new);

INSERT INTO exchange_candles
SELECT venue, pair, period, date_trunc(period, traded_at, 'UTC'),
    (min(ARRAY[trade_id, price]))[2], max(price), min(price), (max(ARRAY[trade_id, price]))[2],
    sum(amount), sum(price * amount), count(*), min(trade_id), max(trade_id)
FROM exchange_trades, unnest(ARRAY['minute', 'hour', 'day']) AS period
WHERE venue = 'kraken' AND pair IN (SELECT new FROM kraken_names)
GROUP BY 1, 2, 3, 4;

-- Spans that overlap or touch become one. A gap that was lost is asked for again.
CREATE TEMPORARY TABLE kraken_spans ON COMMIT DROP AS
SELECT DISTINCT new AS pair, first_id, first_at, last_id, last_at
FROM exchange_spans JOIN kraken_names ON venue = 'kraken' AND pair IN (old, new);

DELETE FROM exchange_spans USING kraken_names WHERE venue = 'kraken' AND pair IN (old, new);

INSERT INTO exchange_spans
SELECT 'kraken', pair, min(first_id), min(first_at), max(last_id), max(last_at), false
FROM (
    SELECT *, count(*) FILTER (WHERE starts_run) OVER (PARTITION BY pair ORDER BY first_id) AS run
    FROM (
        SELECT *, first_id - 1 > max(last_id) OVER (PARTITION BY pair ORDER BY first_id
            ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS starts_run
        FROM kraken_spans
    ) marked
) numbered
GROUP BY pair, run;
