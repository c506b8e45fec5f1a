use crate::{ContractId, table::row, token::MetadataLayout};

row! {
    /// What a token's instance entry said of it, after a ledger that wrote or restored that entry.
    TokenRow {
        asset: ContractId,
        decimals: Option<u32>,
        /// Anyone's to choose, as is `name`.
        symbol: Option<String>,
        name: Option<String>,
        /// Null if the ledger took the metadata away.
        layout: Option<MetadataLayout>,
    }
}
