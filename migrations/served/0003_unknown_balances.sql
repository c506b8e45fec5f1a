-- A balance that cannot be read is null, and `reason` says why.
ALTER TABLE holdings
    ALTER COLUMN balance_before DROP NOT NULL,
    ALTER COLUMN balance_after DROP NOT NULL,
    ADD COLUMN restored boolean NOT NULL DEFAULT false,
    ADD COLUMN reason text;
CREATE INDEX ON holdings (asset, ledger) WHERE restored;

-- A contract is derived once. Ledgers that were ingested newest first could each keep a derivation.
DELETE FROM announcements later
WHERE reason = 'derived' AND EXISTS (
    SELECT FROM announcements earlier
    WHERE (earlier.source, earlier.contract) = (later.source, later.contract)
        AND earlier.ledger < later.ledger
);
