-- The `changes` log again, with each block of `span` positions merged into as few entries as say the
-- same. It spares a reader the whole log, and is derived: an emptied table is filled again.
CREATE TABLE changes_summary (
    span bigint NOT NULL,
    -- Of the last entry that was merged into this one.
    position bigint NOT NULL,
    first_ledger bigint NOT NULL,
    last_ledger bigint NOT NULL,
    sources text[] NOT NULL,
    covered boolean NOT NULL,
    PRIMARY KEY (span, position, first_ledger)
);
