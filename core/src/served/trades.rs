use crate::{Address, Amount, ContractId, table::row};

row! {
    /// One fill, as the taker saw it.
    Trade {
        sold_asset: ContractId,
        sold_amount: Amount,
        bought_asset: ContractId,
        bought_amount: Amount,
        taker: Address,
        /// The offer's owner or the classic pool. Null against a contract.
        maker: Option<Address>,
        /// The contract that was traded against.
        contract: Option<ContractId>,
    }
}

impl Trade {
    /// The kinds of event from which any source reads a trade.
    pub const EVENT_KINDS: &[&str] = &["swap", "trade"];
}
