-- Progress and settings

-- One row.
CREATE TABLE facts (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    network text,
    -- Rows below this ledger are pruned.
    floor bigint NOT NULL DEFAULT 0,
    -- Whether a source that a later release adds starts enabled.
    all_sources boolean NOT NULL DEFAULT true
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
    committed_at timestamptz NOT NULL DEFAULT clock_timestamp()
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
CREATE INDEX ON protocol_events (source, kind, ledger);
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
