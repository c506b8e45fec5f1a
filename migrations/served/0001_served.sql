-- Progress and settings

-- One row.
CREATE TABLE facts (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    network text,
    -- Rows below this ledger are pruned.
    floor bigint NOT NULL DEFAULT 0,
    -- Whether a source that a later release adds starts enabled.
    all_sources boolean NOT NULL DEFAULT true,
    -- Ranges that followers undertook to fill behind their tails.
    followed jsonb NOT NULL DEFAULT '[]'
);
INSERT INTO facts DEFAULT VALUES;

CREATE TABLE sources (
    source text COLLATE "C" PRIMARY KEY,
    enabled boolean NOT NULL,
    -- The newest decoder that has been here. An older one may not write.
    version bigint NOT NULL,
    settings jsonb NOT NULL,
    revision bigint NOT NULL,
    -- Rises with each change to the source's announced contracts.
    registry_revision bigint NOT NULL,
    -- The range of a rebuild that has not finished.
    rebuilding_first bigint,
    rebuilding_last bigint
);

CREATE TABLE coverage (
    source text COLLATE "C" NOT NULL,
    first_ledger bigint NOT NULL,
    last_ledger bigint NOT NULL,
    version bigint NOT NULL,
    revision bigint NOT NULL,
    stale boolean NOT NULL,
    PRIMARY KEY (source, first_ledger),
    CHECK (0 <= first_ledger AND first_ledger <= last_ledger AND last_ledger <= 4294967295)
);

-- Every written window. Positions become visible in ascending order, so a consumer that has read
-- up to one has missed nothing before it.
CREATE TABLE changes (
    position bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    first_ledger bigint NOT NULL,
    last_ledger bigint NOT NULL,
    sources text[] NOT NULL,
    -- Those of `sources` whose earlier rows in the window are gone.
    replaced text[] NOT NULL,
    -- False if the window was emptied rather than written.
    covered boolean NOT NULL,
    committed_at timestamptz NOT NULL DEFAULT clock_timestamp()
);

-- One row, once `verify` has run: what is verified, and since when.
CREATE TABLE verdict (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    verdict jsonb NOT NULL,
    revision bigint NOT NULL
);

-- What followers last saw of each bucket, so that `status` can tell whose the lag is.
CREATE TABLE followed_buckets (
    bucket text PRIMARY KEY,
    health text NOT NULL,
    newest bigint,
    grew_at timestamptz,
    holes bigint NOT NULL,
    seen_at timestamptz NOT NULL
);

-- Dictionaries

CREATE TABLE assets (
    asset text COLLATE "C" PRIMARY KEY,
    name text COLLATE "C" NOT NULL
);

CREATE TABLE contracts (
    source text COLLATE "C" NOT NULL,
    contract text COLLATE "C" NOT NULL,
    role text NOT NULL,
    tokens jsonb NOT NULL,
    reason text NOT NULL,
    parent text COLLATE "C",
    ledger bigint,
    PRIMARY KEY (source, contract)
);
CREATE INDEX ON contracts (contract);

-- Chain data. Ingest adds a partition for each million ledgers as it first writes there.

CREATE TABLE ledgers (
    ledger bigint PRIMARY KEY,
    hash text COLLATE "C" NOT NULL,
    previous_hash text COLLATE "C" NOT NULL,
    closed_at timestamptz NOT NULL,
    has_classic_events boolean NOT NULL
);
CREATE INDEX ON ledgers (closed_at, ledger);
CREATE INDEX ON ledgers (ledger) WHERE NOT has_classic_events;

CREATE TABLE trades (
    source text COLLATE "C" NOT NULL,
    id text COLLATE "C" NOT NULL,
    ledger bigint NOT NULL,
    closed_at timestamptz NOT NULL,
    evidence text NOT NULL,
    tx_hash text COLLATE "C" NOT NULL,
    tx_index bigint NOT NULL,
    op_index bigint NOT NULL,
    event_index bigint,
    sold_asset text COLLATE "C" NOT NULL,
    sold_amount numeric(78, 0) NOT NULL,
    bought_asset text COLLATE "C" NOT NULL,
    bought_amount numeric(78, 0) NOT NULL,
    taker text COLLATE "C" NOT NULL,
    maker text COLLATE "C",
    contract text COLLATE "C",
    PRIMARY KEY (ledger, id, source)
) PARTITION BY RANGE (ledger);
CREATE INDEX ON trades (source, ledger);
CREATE INDEX ON trades (tx_hash);
CREATE INDEX ON trades (sold_asset, ledger);
CREATE INDEX ON trades (bought_asset, ledger);
CREATE INDEX ON trades (taker, ledger);
CREATE INDEX ON trades (maker, ledger) WHERE maker IS NOT NULL;
CREATE INDEX ON trades (contract, ledger) WHERE contract IS NOT NULL;

CREATE TABLE oracle_updates (
    source text COLLATE "C" NOT NULL,
    id text COLLATE "C" NOT NULL,
    ledger bigint NOT NULL,
    closed_at timestamptz NOT NULL,
    evidence text NOT NULL,
    tx_hash text COLLATE "C" NOT NULL,
    tx_index bigint NOT NULL,
    op_index bigint NOT NULL,
    event_index bigint,
    contract text COLLATE "C" NOT NULL,
    asset text COLLATE "C" NOT NULL,
    quote text COLLATE "C",
    price numeric(78, 0) NOT NULL,
    decimals bigint NOT NULL,
    published_at timestamptz NOT NULL,
    publisher text COLLATE "C",
    PRIMARY KEY (ledger, id, source)
) PARTITION BY RANGE (ledger);
CREATE INDEX ON oracle_updates (source, ledger);
CREATE INDEX ON oracle_updates (tx_hash);
CREATE INDEX ON oracle_updates (asset, ledger);
CREATE INDEX ON oracle_updates (contract, ledger);

CREATE TABLE token_transfers (
    source text COLLATE "C" NOT NULL,
    id text COLLATE "C" NOT NULL,
    ledger bigint NOT NULL,
    closed_at timestamptz NOT NULL,
    evidence text NOT NULL,
    tx_hash text COLLATE "C" NOT NULL,
    tx_index bigint NOT NULL,
    op_index bigint NOT NULL,
    event_index bigint,
    asset text COLLATE "C" NOT NULL,
    classic boolean NOT NULL,
    kind text NOT NULL,
    from_address text COLLATE "C",
    to_address text COLLATE "C",
    amount numeric(78, 0) NOT NULL,
    to_muxed_id text COLLATE "C",
    to_muxed_type text,
    PRIMARY KEY (ledger, id, source)
) PARTITION BY RANGE (ledger);
CREATE INDEX ON token_transfers (source, ledger);
CREATE INDEX ON token_transfers (tx_hash);
CREATE INDEX ON token_transfers (asset, ledger);
CREATE INDEX ON token_transfers (asset, ledger) WHERE kind <> 'transfer';
CREATE INDEX ON token_transfers (from_address, ledger) WHERE from_address IS NOT NULL;
CREATE INDEX ON token_transfers (to_address, ledger) WHERE to_address IS NOT NULL;

CREATE TABLE holdings (
    source text COLLATE "C" NOT NULL,
    id text COLLATE "C" NOT NULL,
    ledger bigint NOT NULL,
    closed_at timestamptz NOT NULL,
    evidence text NOT NULL,
    asset text COLLATE "C" NOT NULL,
    entry text NOT NULL,
    holder text COLLATE "C" NOT NULL,
    balance_before numeric(78, 0) NOT NULL,
    balance_after numeric(78, 0) NOT NULL,
    removed boolean NOT NULL,
    PRIMARY KEY (ledger, id, source)
) PARTITION BY RANGE (ledger);
CREATE INDEX ON holdings (source, ledger);
CREATE INDEX ON holdings (asset, ledger);
CREATE INDEX ON holdings (holder, asset, ledger);

CREATE TABLE protocol_events (
    source text COLLATE "C" NOT NULL,
    id text COLLATE "C" NOT NULL,
    ledger bigint NOT NULL,
    closed_at timestamptz NOT NULL,
    evidence text NOT NULL,
    tx_hash text COLLATE "C" NOT NULL,
    tx_index bigint NOT NULL,
    op_index bigint NOT NULL,
    event_index bigint,
    contract text COLLATE "C" NOT NULL,
    role text NOT NULL,
    kind text COLLATE "C" NOT NULL,
    fields jsonb NOT NULL,
    PRIMARY KEY (ledger, id, source)
) PARTITION BY RANGE (ledger);
CREATE INDEX ON protocol_events (source, ledger);
CREATE INDEX ON protocol_events (kind, ledger);
CREATE INDEX ON protocol_events (tx_hash);
CREATE INDEX ON protocol_events (contract, ledger);

CREATE TABLE announcements (
    source text COLLATE "C" NOT NULL,
    id text COLLATE "C" NOT NULL,
    ledger bigint NOT NULL,
    closed_at timestamptz NOT NULL,
    evidence text NOT NULL,
    tx_hash text COLLATE "C" NOT NULL,
    tx_index bigint NOT NULL,
    op_index bigint NOT NULL,
    event_index bigint,
    contract text COLLATE "C" NOT NULL,
    role text NOT NULL,
    tokens jsonb NOT NULL,
    reason text NOT NULL,
    parent text COLLATE "C",
    PRIMARY KEY (ledger, id, source)
);
CREATE INDEX ON announcements (source, contract, id);

-- Rollups

-- One source's trades in one market over one UTC minute, hour or day. `base` is the asset whose
-- key sorts first. Each price is the exact fraction `x_quote / x_base`, in smallest units, and is
-- null if every trade was dust. `market_candles` reads a market either way round, across sources.
CREATE TABLE candles (
    period text COLLATE "C" NOT NULL,
    starts_at timestamptz NOT NULL,
    source text COLLATE "C" NOT NULL,
    base text COLLATE "C" NOT NULL,
    quote text COLLATE "C" NOT NULL,
    first_ledger bigint NOT NULL,
    last_ledger bigint NOT NULL,
    trades bigint NOT NULL,
    base_volume numeric NOT NULL,
    quote_volume numeric NOT NULL,
    open_base numeric,
    open_quote numeric,
    high_base numeric,
    high_quote numeric,
    low_base numeric,
    low_quote numeric,
    close_base numeric,
    close_quote numeric,
    vwap_base numeric,
    vwap_quote numeric,
    -- The ids of the trades that set the open and the close.
    open_id text COLLATE "C",
    close_id text COLLATE "C",
    PRIMARY KEY (base, quote, period, starts_at, source)
);
CREATE INDEX ON candles (starts_at);

-- Of each feed's rows in `oracle_updates`, the one published last.
CREATE TABLE latest_prices (
    LIKE oracle_updates,
    UNIQUE NULLS NOT DISTINCT (asset, contract, source, quote)
);
CREATE INDEX ON oracle_updates (contract, asset, published_at, id);

-- What writes have left to recompute. Writers only append, and nothing is unique but `mark`: a
-- mark that gave way to an earlier one would be lost if that one was being drained.
CREATE TABLE dirty_candles (
    mark bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    source text COLLATE "C" NOT NULL,
    base text COLLATE "C" NOT NULL,
    quote text COLLATE "C" NOT NULL,
    minute timestamptz NOT NULL,
    first_ledger bigint NOT NULL,
    last_ledger bigint NOT NULL
);

CREATE TABLE dirty_prices (
    mark bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    source text COLLATE "C" NOT NULL,
    contract text COLLATE "C" NOT NULL,
    asset text COLLATE "C" NOT NULL,
    quote text COLLATE "C"
);

-- Sorts as the price does, exactly: two fractions of 78-digit amounts differ by 1e-156 or more.
CREATE FUNCTION price_rank(quote numeric, base numeric) RETURNS numeric
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN div(quote * 1e156, nullif(base, 0));

-- A fraction as a decimal, rounded to 16 significant digits or more.
CREATE FUNCTION price_decimal(quote numeric, base numeric) RETURNS numeric
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN trim_scale(quote / nullif(base, 0));

-- A market's candles as prices of `of_base` in `in_quote`, from one source or all that are enabled.
-- A caller's conditions on `starts_at` reach the primary key.
CREATE FUNCTION market_candles(of_base text, in_quote text, per text, of_source text DEFAULT NULL)
RETURNS TABLE (
    starts_at timestamptz,
    open numeric, high numeric, low numeric, close numeric, vwap numeric,
    base_volume numeric, quote_volume numeric, trades bigint,
    first_ledger bigint, last_ledger bigint
) LANGUAGE sql STABLE PARALLEL SAFE AS $$
    SELECT starts_at,
        price_decimal(open[q]::numeric, open[b]::numeric),
        CASE b WHEN 3 THEN price_decimal(high[4], high[3]) ELSE price_decimal(low[3], low[4]) END,
        CASE b WHEN 3 THEN price_decimal(low[4], low[3]) ELSE price_decimal(high[3], high[4]) END,
        price_decimal(close[q]::numeric, close[b]::numeric),
        price_decimal(vwap[q - 2], vwap[b - 2]),
        volume[b - 2], volume[q - 2], trades, first_ledger, last_ledger
    FROM (
        SELECT starts_at,
            -- Where the caller's base and quote are in each array.
            CASE WHEN of_base < in_quote COLLATE "C" THEN 3 ELSE 4 END AS b,
            CASE WHEN of_base < in_quote COLLATE "C" THEN 4 ELSE 3 END AS q,
            min(ARRAY[open_id, source, open_base::text, open_quote::text])
                FILTER (WHERE open_id IS NOT NULL) AS open,
            max(ARRAY[price_rank(high_quote, high_base), high_base, high_base, high_quote])
                FILTER (WHERE open_id IS NOT NULL) AS high,
            min(ARRAY[price_rank(low_quote, low_base), -low_base, low_base, low_quote])
                FILTER (WHERE open_id IS NOT NULL) AS low,
            max(ARRAY[close_id, source, close_base::text, close_quote::text])
                FILTER (WHERE open_id IS NOT NULL) AS close,
            ARRAY[sum(vwap_base), sum(vwap_quote)] AS vwap,
            ARRAY[sum(base_volume), sum(quote_volume)] AS volume,
            sum(trades)::bigint AS trades,
            min(first_ledger) AS first_ledger,
            max(last_ledger) AS last_ledger
        FROM candles
        WHERE base = least(of_base COLLATE "C", in_quote)
            AND quote = greatest(of_base COLLATE "C", in_quote)
            AND period = per
            AND (source = of_source
                OR of_source IS NULL AND source NOT IN (SELECT source FROM sources WHERE NOT enabled))
        GROUP BY starts_at
    ) merged
$$;
