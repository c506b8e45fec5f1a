-- The state at one checkpoint, from `state load`. Read it through the views at the end, which show
-- only the finished load.

CREATE TABLE state_loads (
    load bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    ledger bigint NOT NULL,
    hash text COLLATE "C" NOT NULL,
    -- The assets and accounts whose balances were loaded.
    scope jsonb NOT NULL,
    -- How many are written, in all tables together.
    rows bigint NOT NULL DEFAULT 0,
    -- Of each table. Null until the load is finished.
    digests jsonb
);
CREATE UNIQUE INDEX ON state_loads ((digests IS NULL));

CREATE TABLE state_balances_by_load (
    load bigint NOT NULL,
    position bigint NOT NULL,
    asset text COLLATE "C" NOT NULL,
    holder text COLLATE "C" NOT NULL,
    entry text NOT NULL,
    balance numeric(78, 0),
    reason text,
    archived boolean NOT NULL,
    PRIMARY KEY (load, position)
);
CREATE INDEX ON state_balances_by_load (asset);
CREATE INDEX ON state_balances_by_load (holder);

CREATE TABLE state_assets_by_load (
    load bigint NOT NULL,
    position bigint NOT NULL,
    asset text COLLATE "C" NOT NULL,
    name text COLLATE "C",
    total numeric(78, 0),
    holders bigint,
    PRIMARY KEY (load, position)
);
CREATE INDEX ON state_assets_by_load (asset);

CREATE TABLE state_contracts_by_load (
    load bigint NOT NULL,
    position bigint NOT NULL,
    contract text COLLATE "C" NOT NULL,
    executable text NOT NULL,
    wasm_hash text COLLATE "C",
    storage jsonb,
    last_modified_ledger bigint NOT NULL,
    archived boolean NOT NULL,
    entry_xdr bytea NOT NULL,
    PRIMARY KEY (load, position)
);
CREATE INDEX ON state_contracts_by_load (contract);

CREATE TABLE state_code_by_load (
    load bigint NOT NULL,
    position bigint NOT NULL,
    hash text COLLATE "C" NOT NULL,
    wasm bytea NOT NULL,
    archived boolean NOT NULL,
    PRIMARY KEY (load, position)
);
CREATE INDEX ON state_code_by_load (hash);

CREATE TABLE state_pools_by_load (
    load bigint NOT NULL,
    position bigint NOT NULL,
    source text COLLATE "C" NOT NULL,
    pool text COLLATE "C" NOT NULL,
    role text NOT NULL,
    parent text COLLATE "C",
    tokens jsonb NOT NULL,
    reserves jsonb,
    PRIMARY KEY (load, position)
);
CREATE INDEX ON state_pools_by_load (pool);

CREATE VIEW state_balances AS
SELECT ledger, asset, holder, entry, balance, reason, archived
FROM state_balances_by_load JOIN state_loads USING (load) WHERE digests IS NOT NULL;

CREATE VIEW state_assets AS
SELECT ledger, asset, name, total, holders
FROM state_assets_by_load JOIN state_loads USING (load) WHERE digests IS NOT NULL;

CREATE VIEW state_contracts AS
SELECT ledger, contract, executable, wasm_hash, storage, last_modified_ledger, archived, entry_xdr
FROM state_contracts_by_load JOIN state_loads USING (load) WHERE digests IS NOT NULL;

CREATE VIEW state_code AS
SELECT ledger, code.hash, wasm, archived
FROM state_code_by_load code JOIN state_loads USING (load) WHERE digests IS NOT NULL;

CREATE VIEW state_pools AS
SELECT ledger, source, pool, role, parent, tokens, reserves
FROM state_pools_by_load JOIN state_loads USING (load) WHERE digests IS NOT NULL;
