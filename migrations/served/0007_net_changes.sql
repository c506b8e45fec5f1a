-- What the write added to the candle's sums, less what it took away. A refresh holds the stored
-- rows to it. Nulls mean that the rows are to be believed, as after a repair has checked them.
ALTER TABLE dirty_candles
    ADD COLUMN trades bigint,
    ADD COLUMN base_volume numeric,
    ADD COLUMN quote_volume numeric,
    -- The sum of a hash of each trade. It shows that a write replaced trades by the same ones.
    ADD COLUMN checksum numeric;
CREATE INDEX ON dirty_candles (minute);

-- The ledgers in which the write replaced the feed's updates. By default, all of them.
ALTER TABLE dirty_prices ADD COLUMN ledgers int8range NOT NULL DEFAULT '(,)';
