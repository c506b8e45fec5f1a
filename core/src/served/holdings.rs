use crate::{
    Address, Amount, ContractId,
    table::{labels, row},
};

row! {
    /// A balance of a watched asset, before and after a ledger that touched its entry.
    Holding {
        asset: ContractId,
        entry: HeldIn,
        holder: Address,
        /// Zero if the ledger created the entry.
        balance_before: Amount,
        balance_after: Amount,
        /// Whether the ledger removed the entry.
        removed: bool,
    }
}

labels! {
    /// The types of ledger entry that hold a balance, named as in the lake.
    HeldIn {
        Account = "account",
        Trustline = "trustline",
        ClaimableBalance = "claimable_balance",
        LiquidityPool = "liquidity_pool",
        ContractData = "contract_data",
    }
}
