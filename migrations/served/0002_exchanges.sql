-- Exchange trades and reference rates. No ledger stands behind them, so they are outside the
-- digest and the verdict. Prices and amounts are exact decimals in whole units.

CREATE TABLE exchange_markets (
    venue text COLLATE "C" NOT NULL,
    pair text COLLATE "C" NOT NULL,
    -- What is missing from this time on is a gap.
    wanted_since timestamptz NOT NULL,
    -- The venue's last sign of life.
    heard_at timestamptz,
    problem text,
    broken_frames bigint NOT NULL DEFAULT 0,
    PRIMARY KEY (venue, pair)
);

CREATE TABLE exchange_trades (
    venue text COLLATE "C" NOT NULL,
    pair text COLLATE "C" NOT NULL,
    trade_id bigint NOT NULL,
    traded_at timestamptz NOT NULL,
    price numeric NOT NULL,
    amount numeric NOT NULL,
    -- The taker's: buy or sell.
    side text NOT NULL,
    PRIMARY KEY (venue, pair, trade_id)
);
CREATE INDEX ON exchange_trades (venue, pair, traded_at, trade_id);

CREATE TABLE exchange_candles (
    venue text COLLATE "C" NOT NULL,
    pair text COLLATE "C" NOT NULL,
    period text COLLATE "C" NOT NULL,
    starts_at timestamptz NOT NULL,
    open numeric NOT NULL,
    high numeric NOT NULL,
    low numeric NOT NULL,
    close numeric NOT NULL,
    base_volume numeric NOT NULL,
    quote_volume numeric NOT NULL,
    trades bigint NOT NULL,
    open_id bigint NOT NULL,
    close_id bigint NOT NULL,
    vwap numeric GENERATED ALWAYS AS (price_decimal(quote_volume, base_volume)) STORED,
    PRIMARY KEY (venue, pair, period, starts_at)
);

-- Runs of trade ids of which every trade is stored. They change with the trades, in one transaction.
CREATE TABLE exchange_spans (
    venue text COLLATE "C" NOT NULL,
    pair text COLLATE "C" NOT NULL,
    first_id bigint NOT NULL,
    first_at timestamptz NOT NULL,
    last_id bigint NOT NULL,
    last_at timestamptz NOT NULL,
    -- The venue was asked for the gap before this run, and does not have it.
    lost_before boolean NOT NULL,
    PRIMARY KEY (venue, pair, first_id)
);

-- What lies between two runs, or between the wanted start and the first.
CREATE VIEW exchange_gaps AS
SELECT * FROM (
    SELECT venue, pair,
        lag(last_id) OVER earlier AS after_id,
        coalesce(lag(last_at) OVER earlier, wanted_since) AS since,
        first_id AS before_id,
        first_at AS until,
        lost_before AS lost
    FROM exchange_spans JOIN exchange_markets USING (venue, pair)
    WINDOW earlier AS (PARTITION BY venue, pair ORDER BY first_id)
) edges
WHERE after_id IS NOT NULL OR since < until;

-- The ECB's: units of the currency for one euro.
CREATE TABLE fx_rates (
    date date NOT NULL,
    currency text COLLATE "C" NOT NULL,
    rate numeric NOT NULL,
    PRIMARY KEY (date, currency)
);
CREATE INDEX ON fx_rates (currency, date);

-- Times in forms that no session setting changes.
CREATE FUNCTION epoch_micros(at timestamptz) RETURNS bigint
LANGUAGE sql STABLE PARALLEL SAFE
RETURN extract(epoch FROM at) * 1000000;

CREATE FUNCTION rfc3339_millis(at timestamptz) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN to_char(at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"');
