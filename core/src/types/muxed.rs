use std::{fmt, str::FromStr};

use stellar_strkey::{MuxedContract, Strkey, ed25519::MuxedAccount};
use stellar_xdr as xdr;

use super::{Address, ContractId, ParseError, written_as_text};

/// An account or a contract, with the id of one of its customers: `M…`, or `W…` for a contract.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MuxedAddress {
    pub address: Address,
    pub id: u64,
}

/// An address as someone gave it: the holder, and the muxed form if they used one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Party {
    pub address: Address,
    pub muxed: Option<MuxedAddress>,
}

impl Party {
    /// Pools and claimable balances have no muxed form, and ignore the id.
    pub(crate) fn with_id(address: Address, id: u64) -> Self {
        let can_be_muxed = matches!(address, Address::Account(_) | Address::Contract(_));
        Self { address, muxed: can_be_muxed.then_some(MuxedAddress { address, id }) }
    }
}

impl From<Address> for Party {
    fn from(address: Address) -> Self {
        Self { address, muxed: None }
    }
}

impl From<&xdr::AccountId> for Party {
    fn from(account: &xdr::AccountId) -> Self {
        Address::from(account).into()
    }
}

impl From<&xdr::MuxedAccount> for Party {
    fn from(account: &xdr::MuxedAccount) -> Self {
        match account {
            xdr::MuxedAccount::Ed25519(_) => Address::from(account).into(),
            xdr::MuxedAccount::MuxedEd25519(muxed) => Self::with_id(account.into(), muxed.id),
        }
    }
}

impl From<&xdr::ScAddress> for Party {
    fn from(address: &xdr::ScAddress) -> Self {
        match address {
            xdr::ScAddress::MuxedAccount(muxed) => Self::with_id(address.into(), muxed.id),
            xdr::ScAddress::MuxedContract(muxed) => Self::with_id(address.into(), muxed.id),
            _ => Address::from(address).into(),
        }
    }
}

impl fmt::Display for MuxedAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let id = self.id;
        match self.address {
            Address::Account(ed25519) => f.pad(&MuxedAccount { ed25519, id }.to_string()),
            Address::Contract(ContractId(contract_id)) => {
                f.pad(&MuxedContract { contract_id, id }.to_string())
            }
            unmuxable => unmuxable.fmt(f),
        }
    }
}

impl fmt::Display for Party {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.muxed {
            Some(muxed) => muxed.fmt(f),
            None => self.address.fmt(f),
        }
    }
}

impl FromStr for MuxedAddress {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        match Strkey::from_string(text) {
            Ok(Strkey::MuxedAccountEd25519(MuxedAccount { ed25519, id })) => {
                Ok(Self { address: Address::Account(ed25519), id })
            }
            Ok(Strkey::MuxedContract(MuxedContract { contract_id, id })) => {
                Ok(Self { address: ContractId(contract_id).into(), id })
            }
            _ => Err(ParseError::new(text, "a muxed address (M…)")),
        }
    }
}

impl FromStr for Party {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let muxed = || text.parse().map(|MuxedAddress { address, id }| Self::with_id(address, id));
        (text.parse::<Address>().map(Self::from).or_else(|_| muxed()))
            .map_err(|_| ParseError::new(text, "an address (G…, M…, C…, B… or L…)"))
    }
}

written_as_text!(MuxedAddress);
written_as_text!(Party);
