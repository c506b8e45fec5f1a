use crate::{
    Address,
    table::{Json, row},
};

row! {
    /// What a pool held after a ledger that changed it.
    PoolReserves {
        /// A classic pool, or a contract that acted like one.
        pool: Address,
        /// A list of assets. For a contract, only those whose balances changed.
        tokens: Json,
        /// A list of amounts, in the same order.
        reserves: Json,
        /// Whether the ledger removed a classic pool.
        removed: bool,
    }
}
