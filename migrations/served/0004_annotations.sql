-- What lets an answer say whether it is whole.

-- Things on chain that may belong to a source, and gave no row.
CREATE TABLE undecoded (
    source text COLLATE "C" NOT NULL,
    ledger bigint NOT NULL,
    tx_hash text COLLATE "C",
    contract text COLLATE "C",
    kind text COLLATE "C",
    reason text COLLATE "C" NOT NULL
);
CREATE INDEX ON undecoded (source, reason, ledger);
CREATE INDEX ON undecoded (ledger);
CREATE INDEX ON undecoded (contract, ledger) WHERE reason = 'unreadable';

-- The inner hash of each fee bump from which a source read something.
CREATE TABLE fee_bumps (
    source text COLLATE "C" NOT NULL,
    ledger bigint NOT NULL,
    tx_hash text COLLATE "C" NOT NULL,
    inner_tx_hash text COLLATE "C" NOT NULL,
    PRIMARY KEY (ledger, tx_hash, source)
) PARTITION BY RANGE (ledger);
CREATE INDEX ON fee_bumps (inner_tx_hash);

-- Ledgers that were written before those two tables existed, and not again since.
CREATE TABLE unannotated (
    source text COLLATE "C" PRIMARY KEY,
    ledgers int8multirange NOT NULL
);
INSERT INTO unannotated
SELECT source, range_agg(int8range(first_ledger, last_ledger, '[]')) FROM coverage GROUP BY source;

-- Such an entry names no source: it says that retention deleted the rows of these ledgers.
ALTER TABLE changes ADD COLUMN pruned boolean NOT NULL DEFAULT false;
-- Finds the earlier writes of a window.
CREATE INDEX ON changes
USING gist (int8range(least(first_ledger, last_ledger), last_ledger, '[]')) WHERE covered;

-- The last entry of `changes` for which the stream gave out a bare position as an event's id.
ALTER TABLE facts ADD COLUMN last_bare_id bigint NOT NULL DEFAULT 0;
UPDATE facts SET last_bare_id = (SELECT coalesce(max(position), 0) FROM changes);

-- The ledgers that were stored before a release added the source.
ALTER TABLE sources ADD COLUMN added_over_first bigint, ADD COLUMN added_over_last bigint;
