use super::Memo;
use crate::{
    Address, ClassicAsset, ContractId, Hash, LedgerSeq, MuxedAddress,
    lake::Evidence,
    served::{id, operation_id},
    table::labels,
};

/// An amount of one asset that left one holder, reached another, or both.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Movement {
    pub ledger: LedgerSeq,
    pub tx_hash: Hash,
    pub tx_index: u32,
    /// `None` for a fee.
    pub op_index: Option<u32>,
    pub op_type: Option<&'static str>,
    /// Among the operation's movements, from 0.
    pub position: u32,
    pub kind: Kind,
    /// `None` for a mint.
    pub from: Option<Address>,
    /// `None` for a burn, a clawback or a fee.
    pub to: Option<Address>,
    /// Kept for an issuer too, though its side of a mint or a burn has no address.
    pub from_muxed: Option<MuxedAddress>,
    pub to_muxed: Option<MuxedAddress>,
    pub asset: ContractId,
    /// `None` for a token that is not a classic asset, whose movements are its own claims.
    pub classic: Option<ClassicAsset>,
    /// In smallest units. It may be zero.
    pub amount: i128,
    pub memo: Option<Memo>,
    /// One side of a trade, and so no payment, whatever its operation and memo.
    pub is_fill: bool,
    pub basis: Basis,
    pub evidence: Evidence,
    /// The difference by which protocol 23 restored a balance wrongly (CAP-76). The restored entry
    /// holds the wrong amount already, so no entry change shows this movement.
    pub corrects_restore: bool,
}

labels! {
    Kind {
        Transfer = "transfer",
        /// Also a payment by the asset's issuer.
        Mint = "mint",
        /// Also a payment to the asset's issuer.
        Burn = "burn",
        Clawback = "clawback",
        /// Net of refunds.
        Fee = "fee",
    }
}

labels! {
    /// What a movement follows from.
    Basis {
        /// The envelope and the result.
        Hashed = "hashed",
        /// An event, under the hash in its call's result.
        Call = "call",
        /// A claimable balance, whose asset and amount an earlier transaction set.
        Earlier = "earlier",
        /// Entry changes, which only the bucket list vouches for.
        Changes = "changes",
    }
}

impl Movement {
    /// Stable, the same from every export, and in chain order when compared as bytes.
    pub fn id(&self) -> String {
        let operation = operation_id(self.ledger, self.tx_index, self.op_index.unwrap_or(0));
        match self.op_index {
            Some(_) => id(format_args!("{operation:019}-{:05}", self.position)),
            None => id(format_args!("{operation:019}")),
        }
    }

    /// Who stands for the missing side of a classic asset's mint or burn.
    pub fn issuer(&self) -> Option<Address> {
        match self.kind {
            Kind::Mint | Kind::Burn => self.classic.as_ref()?.issuer(),
            Kind::Transfer | Kind::Clawback | Kind::Fee => None,
        }
    }

    /// What it does to a holder's balance. An issuer has none, even if a call mints to it.
    pub fn change_for(&self, holder: Address) -> i128 {
        if self.issuer() == Some(holder) {
            return 0;
        }
        match (self.from == Some(holder), self.to == Some(holder)) {
            (true, false) => self.amount.saturating_neg(),
            (false, true) => self.amount,
            _ => 0,
        }
    }
}
