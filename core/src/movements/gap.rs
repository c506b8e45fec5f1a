//! What could not be turned into movements.

use std::fmt;

use super::Transaction;
use crate::{Address, ContractId, Hash};

/// An operation, or a fee, whose movements need something that was not given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gap {
    pub tx_hash: Hash,
    pub tx_index: u32,
    pub op_index: Option<u32>,
    /// The operation's source, or the fee's payer. All zeros if the envelope cannot be read.
    pub actor: Address,
    pub lacks: Lacks,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lacks {
    /// A call's events. A call can move anyone's money.
    Events,
    /// The entry of the claimable balance that was claimed or clawed back.
    Balance(Address),
    /// The changes of the pool that was deposited in or withdrawn from.
    Pool(Address),
    /// The changes that show whether this trustor's pool shares were redeemed.
    Revocation(Address),
    /// The changes that show whether a bug before protocol 8 made or destroyed the actor's XLM.
    /// The operation's other movements are given.
    StaleAccount,
    /// The refund that protocol 20 left out of a fee bump's result. The gross fee is given.
    Refund,
    /// An envelope and a result that can be read and that fit each other.
    Xdr,
}

/// A token's event that opens like a movement but cannot be read as one, as an NFT's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unreadable {
    pub tx_hash: Hash,
    pub token: ContractId,
    /// The addresses among its topics.
    pub parties: Vec<Address>,
}

impl Gap {
    pub(super) fn new(
        tx: &Transaction,
        op_index: Option<u32>,
        actor: Address,
        lacks: Lacks,
    ) -> Self {
        Self { tx_hash: tx.hash, tx_index: tx.index, op_index, actor, lacks }
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "transaction {}", self.tx_hash)?;
        if let Some(index) = self.op_index {
            write!(f, ", operation {index}")?;
        }
        write!(f, ": {}", self.lacks)
    }
}

impl fmt::Display for Lacks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Events => f.write_str("only the call's events say what it moved"),
            Self::Balance(balance) => {
                write!(f, "only an earlier entry says what the claimable balance {balance} held")
            }
            Self::Pool(pool) => write!(f, "only entry changes say what moved in the pool {pool}"),
            Self::Revocation(trustor) => {
                write!(f, "only entry changes say whether pool shares of {trustor} were redeemed")
            }
            Self::StaleAccount => f.write_str(
                "before protocol 8, only entry changes say whether it made or destroyed XLM",
            ),
            Self::Refund => {
                f.write_str("in protocol 20, only entry changes say what a fee bump was refunded")
            }
            Self::Xdr => f.write_str("its envelope and result cannot be read together"),
        }
    }
}
