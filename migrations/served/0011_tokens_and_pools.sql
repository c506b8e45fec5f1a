CREATE TABLE tokens (
    source text COLLATE "C" NOT NULL,
    id text COLLATE "C" NOT NULL,
    ledger bigint NOT NULL,
    closed_at timestamptz NOT NULL,
    evidence text NOT NULL,
    asset text COLLATE "C" NOT NULL,
    decimals bigint,
    symbol text,
    name text,
    layout text,
    PRIMARY KEY (ledger, id, source)
);
CREATE INDEX ON tokens (asset, ledger);

CREATE TABLE pool_reserves (
    source text COLLATE "C" NOT NULL,
    id text COLLATE "C" NOT NULL,
    ledger bigint NOT NULL,
    closed_at timestamptz NOT NULL,
    evidence text NOT NULL,
    pool text COLLATE "C" NOT NULL,
    tokens jsonb NOT NULL,
    reserves jsonb NOT NULL,
    removed boolean NOT NULL,
    PRIMARY KEY (ledger, id, source)
) PARTITION BY RANGE (ledger);
CREATE INDEX ON pool_reserves (pool, ledger);

-- What an asset was traded against on a given day, to route a price through.
CREATE INDEX ON candles (base, starts_at) WHERE period = 'hour';
CREATE INDEX ON candles (quote, starts_at) WHERE period = 'hour';
