-- A ledger exists once its row in `ledgers` does. The other tables carry the first eight bytes of
-- that row's digest in their sort key, so rows left by a crashed write of another export never
-- merge with, or pass for, the ledger's own.
--
-- Inserts and merges are synced: after a power loss a `ledgers` row must not outlive its rows.
--
-- XDR is most of the lake. Level 2, in blocks that hold a whole granule, stores a busy ledger in
-- about a twelfth less than level 1 does.

CREATE TABLE IF NOT EXISTS ledgers (
    ledger UInt32 CODEC(Delta, ZSTD(1)),
    hash FixedString(32) CODEC(NONE),
    previous_hash FixedString(32) CODEC(NONE),
    closed_at DateTime64(3, 'UTC') CODEC(Delta, ZSTD(1)),
    protocol_version UInt32 CODEC(ZSTD(1)),
    tx_count UInt32 CODEC(ZSTD(1)),
    successful_tx_count UInt32 CODEC(ZSTD(1)),
    op_count UInt32 CODEC(ZSTD(1)),
    op_event_count UInt32 CODEC(ZSTD(1)),
    tx_event_count UInt32 CODEC(ZSTD(1)),
    entry_change_count UInt32 CODEC(ZSTD(1)),
    classic_trade_count UInt32 CODEC(ZSTD(1)),
    header_xdr String CODEC(ZSTD(1)),
    tx_set_frame String CODEC(ZSTD(1)),
    meta_version UInt32 CODEC(ZSTD(1)),
    has_classic_events Bool CODEC(ZSTD(1)),
    has_diagnostics Bool CODEC(ZSTD(1)),
    extractor_version UInt32 CODEC(ZSTD(1)),
    digest FixedString(32) CODEC(NONE),
    ingested_at DateTime64(6, 'UTC') DEFAULT now64(6) CODEC(Delta, ZSTD(1))
)
ENGINE = ReplacingMergeTree(extractor_version)
PARTITION BY intDiv(ledger, 100000)
ORDER BY ledger
SETTINGS index_granularity = 1024, fsync_after_insert = 1, fsync_part_directory = 1,
    min_rows_to_fsync_after_merge = 1, old_parts_lifetime = 480;

CREATE TABLE IF NOT EXISTS transactions (
    ledger UInt32 CODEC(ZSTD(1)),
    tx_index UInt32 CODEC(Delta, ZSTD(1)),
    tx_hash FixedString(32) CODEC(NONE),
    inner_tx_hash Nullable(FixedString(32)) CODEC(ZSTD(1)),
    source_account String CODEC(ZSTD(2)),
    fee_account Nullable(String) CODEC(ZSTD(2)),
    successful Bool CODEC(ZSTD(1)),
    result_code LowCardinality(String) CODEC(ZSTD(1)),
    fee_charged Int64 CODEC(ZSTD(1)),
    op_count UInt32 CODEC(ZSTD(1)),
    tx_set_offset UInt32 CODEC(ZSTD(1)),
    envelope_xdr String CODEC(ZSTD(2)),
    result_xdr String CODEC(ZSTD(2)),
    return_value_xdr Nullable(String) CODEC(ZSTD(2)),
    original_events_xdr Nullable(String) CODEC(ZSTD(2)),
    digest_prefix UInt64 CODEC(ZSTD(1))
)
ENGINE = ReplacingMergeTree
PARTITION BY intDiv(ledger, 100000)
ORDER BY (ledger, digest_prefix, tx_index)
SETTINGS max_compress_block_size = 4194304, fsync_after_insert = 1, fsync_part_directory = 1,
    min_rows_to_fsync_after_merge = 1, old_parts_lifetime = 480;

-- Finds a transaction's ledger by the first eight bytes of its hash, or of its inner hash.
CREATE TABLE IF NOT EXISTS transaction_hashes (
    ledger UInt32 CODEC(ZSTD(1)),
    hash_prefix UInt64 CODEC(Delta, ZSTD(1))
)
ENGINE = ReplacingMergeTree
PARTITION BY intDiv(ledger, 100000)
ORDER BY (hash_prefix, ledger)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1,
    min_rows_to_fsync_after_merge = 1, old_parts_lifetime = 480;

CREATE TABLE IF NOT EXISTS operations (
    ledger UInt32 CODEC(ZSTD(1)),
    tx_index UInt32 CODEC(Delta, ZSTD(1)),
    op_index UInt32 CODEC(Delta, ZSTD(1)),
    op_type LowCardinality(String) CODEC(ZSTD(1)),
    source_account String CODEC(ZSTD(2)),
    successful Bool CODEC(ZSTD(1)),
    body_xdr String CODEC(ZSTD(2)),
    result_xdr Nullable(String) CODEC(ZSTD(2)),
    digest_prefix UInt64 CODEC(ZSTD(1))
)
ENGINE = ReplacingMergeTree
PARTITION BY intDiv(ledger, 100000)
ORDER BY (ledger, digest_prefix, tx_index, op_index)
SETTINGS max_compress_block_size = 4194304, fsync_after_insert = 1, fsync_part_directory = 1,
    min_rows_to_fsync_after_merge = 1, old_parts_lifetime = 480;

CREATE VIEW IF NOT EXISTS operation_results AS
SELECT ledger, tx_index, op_index, op_type, successful, result_xdr, digest_prefix
FROM operations;

CREATE TABLE IF NOT EXISTS contract_events (
    ledger UInt32 CODEC(ZSTD(1)),
    position UInt32 CODEC(Delta, ZSTD(1)),
    stage LowCardinality(String) CODEC(ZSTD(1)),
    tx_index UInt32 CODEC(Delta, ZSTD(1)),
    op_index Nullable(UInt32) CODEC(ZSTD(1)),
    event_index UInt32 CODEC(ZSTD(1)),
    contract Nullable(String) CODEC(ZSTD(2)),
    topic LowCardinality(String) CODEC(ZSTD(1)),
    evidence LowCardinality(String) CODEC(ZSTD(1)),
    event_xdr String CODEC(ZSTD(2)),
    digest_prefix UInt64 CODEC(ZSTD(1)),
    INDEX by_contract contract TYPE bloom_filter(0.001) GRANULARITY 1
)
ENGINE = ReplacingMergeTree
PARTITION BY intDiv(ledger, 100000)
ORDER BY (ledger, digest_prefix, position)
SETTINGS max_compress_block_size = 4194304, fsync_after_insert = 1, fsync_part_directory = 1,
    min_rows_to_fsync_after_merge = 1, old_parts_lifetime = 480;

CREATE TABLE IF NOT EXISTS ledger_entry_changes (
    ledger UInt32 CODEC(ZSTD(1)),
    position UInt32 CODEC(Delta, ZSTD(1)),
    stage LowCardinality(String) CODEC(ZSTD(1)),
    tx_index Nullable(UInt32) CODEC(Delta(4), ZSTD(1)),
    op_index Nullable(UInt32) CODEC(ZSTD(1)),
    change LowCardinality(String) CODEC(ZSTD(1)),
    entry_type LowCardinality(String) CODEC(ZSTD(1)),
    contract Nullable(String) CODEC(ZSTD(2)),
    key_xdr String CODEC(ZSTD(2)),
    before_xdr Nullable(String) CODEC(ZSTD(2)),
    after_xdr Nullable(String) CODEC(ZSTD(2)),
    digest_prefix UInt64 CODEC(ZSTD(1)),
    -- The contracts that were given new code: an instance's key has the tag 0x14 at byte 41, and
    -- its entry has the executable at byte 61.
    INDEX by_new_code if(hex(substring(key_xdr, 41, 4)) = '00000014'
        AND ifNull(substring(before_xdr, 61, 36), '') != ifNull(substring(after_xdr, 61, 36), ''),
        ifNull(contract, ''), '') TYPE set(0) GRANULARITY 1,
    INDEX by_contract contract TYPE bloom_filter(0.001) GRANULARITY 1
)
ENGINE = ReplacingMergeTree
PARTITION BY intDiv(ledger, 100000)
ORDER BY (ledger, digest_prefix, position)
SETTINGS max_compress_block_size = 4194304, fsync_after_insert = 1, fsync_part_directory = 1,
    min_rows_to_fsync_after_merge = 1, old_parts_lifetime = 480;

-- The ranges that the lake was asked to hold. A growing range keeps one row.
CREATE TABLE IF NOT EXISTS requested_ranges (
    first_ledger UInt32,
    last_ledger UInt32
)
ENGINE = ReplacingMergeTree(last_ledger)
ORDER BY first_ledger
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- Append-only. The first `network` holds, and the highest `floor`.
CREATE TABLE IF NOT EXISTS facts (
    name String,
    value String,
    noted_at DateTime64(6, 'UTC') DEFAULT now64(6)
)
ENGINE = MergeTree
ORDER BY (name, noted_at)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;
