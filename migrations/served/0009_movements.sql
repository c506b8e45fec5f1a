CREATE TABLE movements (
    source text COLLATE "C" NOT NULL,
    id text COLLATE "C" NOT NULL,
    ledger bigint NOT NULL,
    closed_at timestamptz NOT NULL,
    evidence text NOT NULL,
    tx_hash text COLLATE "C" NOT NULL,
    tx_index bigint NOT NULL,
    op_index bigint,
    kind text NOT NULL,
    from_address text COLLATE "C",
    to_address text COLLATE "C",
    from_muxed text COLLATE "C",
    to_muxed text COLLATE "C",
    issuer text COLLATE "C",
    asset text COLLATE "C" NOT NULL,
    amount numeric(78, 0) NOT NULL,
    op_type text,
    fill boolean NOT NULL,
    memo_type text,
    memo text COLLATE "C",
    basis text NOT NULL,
    PRIMARY KEY (ledger, id, source)
) PARTITION BY RANGE (ledger);
CREATE INDEX ON movements (tx_hash);
CREATE INDEX ON movements (asset, ledger);
-- Who paid and who was paid: an issuer stands for the missing side of a mint or a burn.
CREATE INDEX ON movements (coalesce(from_address, issuer), ledger);
CREATE INDEX ON movements (coalesce(to_address, issuer), ledger)
WHERE coalesce(to_address, issuer) IS NOT NULL;
CREATE INDEX ON movements (from_muxed, ledger) WHERE from_muxed IS NOT NULL;
CREATE INDEX ON movements (to_muxed, ledger) WHERE to_muxed IS NOT NULL;
CREATE INDEX ON movements (memo, ledger) WHERE memo IS NOT NULL;
