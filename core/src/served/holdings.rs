use crate::{
    Address, Amount,
    table::{labels, row},
};

row! {
    /// A balance of a watched asset, before and after a ledger that touched its entry.
    Holding {
        /// A token's contract, or the classic pool whose shares these are.
        asset: Address,
        entry: HeldIn,
        holder: Address,
        /// Zero if the ledger created the entry.
        balance_before: Option<Amount>,
        balance_after: Option<Amount>,
        /// Whether the ledger removed the entry.
        removed: bool,
        /// Whether the ledger brought the entry back from the archive.
        restored: bool,
        /// Why a balance is null.
        reason: Option<UnknownBalance>,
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

labels! {
    /// Why a token's balance cannot be known.
    UnknownBalance {
        /// The entry holds neither an integer nor a map with an integer `amount`.
        UnknownLayout = "unknown_layout",
        /// The entry is in temporary storage, where it expires with no change to show for it.
        Temporary = "temporary",
        /// The token's events changed the balance, but no entry under the usual key changed.
        EntryNotFound = "entry_not_found",
    }
}
