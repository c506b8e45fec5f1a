-- The index, which a lake can keep without the ledgers' bodies. A lookup costs a read in every
-- part, so partitions are long, and granules and blocks are small.
--
-- A prefix is the first eight bytes, big-endian. It only narrows a search.

-- The ledger of each transaction, by its hash or its inner hash.
CREATE TABLE IF NOT EXISTS index_hashes (
    hash_prefix UInt64 CODEC(Delta, ZSTD(1)),
    ledger UInt32 CODEC(T64, ZSTD(1))
)
ENGINE = ReplacingMergeTree
PARTITION BY intDiv(ledger, 10000000)
ORDER BY (hash_prefix, ledger)
SETTINGS index_granularity = 2048, min_compress_block_size = 8192, fsync_after_insert = 1,
    fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1, old_parts_lifetime = 480;

-- The ledgers that mention an address: 1 as a party, 2 as an emitter, 4 for its storage. The role
-- is in the key, so that no write can take one away.
CREATE TABLE IF NOT EXISTS index_mentions (
    address_prefix UInt64 CODEC(ZSTD(1)),
    ledger UInt32 CODEC(Delta, ZSTD(1)),
    role UInt8 CODEC(ZSTD(1))
)
ENGINE = ReplacingMergeTree
PARTITION BY intDiv(ledger, 10000000)
ORDER BY (address_prefix, ledger, role)
SETTINGS index_granularity = 2048, min_compress_block_size = 8192, fsync_after_insert = 1,
    fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1, old_parts_lifetime = 480;

-- The ledgers that are indexed, noted after their entries and before their `ledgers` rows. `keep` is
-- `all` if their bodies were written too, and else `index`. A stored ledger in no range is whole:
-- an earlier release wrote it. A growing range keeps one row.
CREATE TABLE IF NOT EXISTS index_ranges (
    keep String,
    first_ledger UInt32,
    last_ledger UInt32
)
ENGINE = ReplacingMergeTree(last_ledger)
ORDER BY (keep, first_ledger)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;
