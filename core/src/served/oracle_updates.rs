use crate::{Address, Amount, ContractId, Timestamp, table::row};

row! {
    /// One price that an oracle published: `price / 10^decimals` of `quote` for one `asset`.
    OracleUpdate {
        /// The oracle.
        contract: ContractId,
        /// An asset's key, or the oracle's own symbol.
        asset: String,
        /// Null for a feed whose quote is not known.
        quote: Option<String>,
        price: Amount,
        decimals: u32,
        published_at: Timestamp,
        /// Who sent it, where the oracle says.
        publisher: Option<Address>,
    }
}
