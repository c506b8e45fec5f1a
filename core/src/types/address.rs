use std::{fmt, str::FromStr};

use stellar_strkey::{ClaimableBalance, Contract, LiquidityPool, Strkey, ed25519::PublicKey};
use stellar_xdr as xdr;

use super::{ParseError, written_as_text};

/// A contract's address, `C…`. It is also the one key of an asset.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ContractId(pub [u8; 32]);

/// Anything that can hold a balance. A muxed address is reduced to the one that it stands for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Address {
    /// `G…`
    Account([u8; 32]),
    /// `C…`
    Contract(ContractId),
    /// `B…`
    ClaimableBalance([u8; 32]),
    /// `L…`
    LiquidityPool([u8; 32]),
}

impl Address {
    /// Lends the strkey without allocating.
    pub fn with_strkey<T>(&self, read: impl FnOnce(&str) -> T) -> T {
        match *self {
            Self::Account(key) => read(&PublicKey(key).to_string()),
            Self::Contract(ContractId(id)) => read(&Contract(id).to_string()),
            Self::ClaimableBalance(id) => read(&ClaimableBalance::V0(id).to_string()),
            Self::LiquidityPool(id) => read(&LiquidityPool(id).to_string()),
        }
    }

    /// The first eight bytes, as a key for indexes.
    pub fn prefix(self) -> u64 {
        let (Self::Account(key)
        | Self::Contract(ContractId(key))
        | Self::ClaimableBalance(key)
        | Self::LiquidityPool(key)) = self;
        super::Hash(key).prefix()
    }

    pub fn contract(self) -> Option<ContractId> {
        match self {
            Self::Contract(id) => Some(id),
            _ => None,
        }
    }
}

impl From<ContractId> for Address {
    fn from(id: ContractId) -> Self {
        Self::Contract(id)
    }
}

impl From<&xdr::ContractId> for ContractId {
    fn from(id: &xdr::ContractId) -> Self {
        Self(id.0.0)
    }
}

impl From<&xdr::AccountId> for Address {
    fn from(xdr::AccountId(xdr::PublicKey::PublicKeyTypeEd25519(key)): &xdr::AccountId) -> Self {
        Self::Account(key.0)
    }
}

impl From<&xdr::MuxedAccount> for Address {
    fn from(account: &xdr::MuxedAccount) -> Self {
        match account {
            xdr::MuxedAccount::Ed25519(key) => Self::Account(key.0),
            xdr::MuxedAccount::MuxedEd25519(muxed) => Self::Account(muxed.ed25519.0),
        }
    }
}

impl From<&xdr::ScAddress> for Address {
    fn from(address: &xdr::ScAddress) -> Self {
        use xdr::{ClaimableBalanceId::ClaimableBalanceIdTypeV0 as V0, ScAddress};
        match address {
            ScAddress::Account(account) => account.into(),
            ScAddress::MuxedAccount(muxed) => Self::Account(muxed.ed25519.0),
            ScAddress::Contract(id) => Self::Contract(id.into()),
            ScAddress::MuxedContract(muxed) => Self::Contract((&muxed.contract_id).into()),
            ScAddress::ClaimableBalance(V0(id)) => Self::ClaimableBalance(id.0),
            ScAddress::LiquidityPool(id) => Self::LiquidityPool(id.0.0),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.with_strkey(|strkey| f.pad(strkey))
    }
}

impl fmt::Display for ContractId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Address::Contract(*self).fmt(f)
    }
}

impl FromStr for Address {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        match Strkey::from_string(text) {
            Ok(Strkey::PublicKeyEd25519(key)) => Ok(Self::Account(key.0)),
            Ok(Strkey::Contract(id)) => Ok(Self::Contract(ContractId(id.0))),
            Ok(Strkey::ClaimableBalance(ClaimableBalance::V0(id))) => {
                Ok(Self::ClaimableBalance(id))
            }
            Ok(Strkey::LiquidityPool(id)) => Ok(Self::LiquidityPool(id.0)),
            _ => Err(ParseError::new(text, "an address (G…, C…, B… or L…)")),
        }
    }
}

impl FromStr for ContractId {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        Contract::from_string(text)
            .map(|id| Self(id.0))
            .map_err(|_| ParseError::new(text, "a contract address (C…)"))
    }
}

written_as_text!(Address);
written_as_text!(ContractId);
