use crate::{
    Address, Amount, ContractId,
    table::{Label, labels, row},
};

row! {
    /// One movement of a watched asset.
    TokenTransfer {
        /// The contract that emitted the event.
        asset: ContractId,
        /// Whether that contract is proven to be a classic asset's, and so cannot lie.
        classic: bool,
        kind: TransferKind,
        /// Null for a mint.
        from_address: Option<Address>,
        /// Null for a burn or a clawback.
        to_address: Option<Address>,
        amount: Amount,
        /// The recipient's muxed id, or the memo that stands for one.
        to_muxed_id: Option<String>,
        /// `id`, `text`, `hash` or `other`.
        to_muxed_type: Option<Label>,
    }
}

labels! {
    /// Supply is mints less burns and clawbacks.
    TransferKind {
        Transfer = "transfer",
        Mint = "mint",
        Burn = "burn",
        Clawback = "clawback",
    }
}
