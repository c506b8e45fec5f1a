use std::{fmt, str::FromStr};

use stellar_xdr::{
    AccountId, AlphaNum4, AlphaNum12, Asset, AssetCode4, AssetCode12, EnvelopeType, PublicKey,
    Uint256,
};

use super::{Address, ContractId, Hash, Network, ParseError, written_as_text};

const LUMENS: &str = "XLM";

/// An asset of the classic ledger, written `native` or `CODE:ISSUER`.
///
/// A byte of the code that is not a letter or digit is written `\xNN`, so that every name gives
/// back the asset that it came from.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ClassicAsset(Asset);

impl ClassicAsset {
    pub const NATIVE: Self = Self(Asset::Native);

    /// As people call it. Anyone can issue an asset under any code, `XLM` included.
    pub fn code(&self) -> String {
        self.to_string().split_once(':').map_or(LUMENS, |(code, _)| code).to_owned()
    }

    /// The asset's one key: the address of its contract, deployed or not.
    pub fn contract_id(&self, network: &Network) -> ContractId {
        const FROM_ASSET: i32 = 1;
        let tags = [EnvelopeType::ContractId as i32, FROM_ASSET, self.0.discriminant() as i32];
        let [preimage, from_asset, asset_type] = tags.map(i32::to_be_bytes);
        let network_id = network.id().0;
        let mut pieces: Vec<&[u8]> = vec![&preimage, &network_id, &from_asset, &asset_type];
        if let Some((code, AccountId(PublicKey::PublicKeyTypeEd25519(key)))) = self.credit() {
            pieces.extend([code, &[0; 4], &key.0]);
        }
        ContractId(Hash::of(pieces).0)
    }

    pub fn issuer(&self) -> Option<Address> {
        self.credit().map(|(_, issuer)| issuer.into())
    }

    fn credit(&self) -> Option<(&[u8], &AccountId)> {
        match &self.0 {
            Asset::Native => None,
            Asset::CreditAlphanum4(asset) => Some((&asset.asset_code.0, &asset.issuer)),
            Asset::CreditAlphanum12(asset) => Some((&asset.asset_code.0, &asset.issuer)),
        }
    }

    fn parse_credit(text: &str) -> Option<Asset> {
        let (code, issuer) = text.split_once(':')?;
        let Ok(Address::Account(key)) = issuer.parse() else { return None };
        let issuer = AccountId(PublicKey::PublicKeyTypeEd25519(Uint256(key)));
        let code = unescape(code)?;
        match code.len() {
            1..=4 => {
                let asset_code = AssetCode4(padded(&code));
                Some(Asset::CreditAlphanum4(AlphaNum4 { asset_code, issuer }))
            }
            5..=12 => {
                let asset_code = AssetCode12(padded(&code));
                Some(Asset::CreditAlphanum12(AlphaNum12 { asset_code, issuer }))
            }
            _ => None,
        }
    }
}

fn padded<const N: usize>(code: &[u8]) -> [u8; N] {
    std::array::from_fn(|index| code.get(index).copied().unwrap_or(0))
}

fn unescape(mut code: &str) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    while let Some(first) = code.bytes().next() {
        if let Some(escaped) = code.strip_prefix("\\x") {
            let (digits, rest) = escaped.split_at_checked(2)?;
            bytes.extend(hex::decode(digits).ok()?);
            code = rest;
        } else {
            bytes.push(Some(first).filter(u8::is_ascii_alphanumeric)?);
            code = code.get(1..)?;
        }
    }
    Some(bytes)
}

impl From<Asset> for ClassicAsset {
    fn from(asset: Asset) -> Self {
        Self(asset)
    }
}

impl fmt::Display for ClassicAsset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some((code, issuer)) = self.credit() else { return f.write_str("native") };
        // Trimming a long code any further would spell a short one, which is another asset.
        let shortest = if code.len() > 4 { 5 } else { 1 };
        let len = code.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1);
        for &byte in code.iter().take(len.max(shortest)) {
            if byte.is_ascii_alphanumeric() {
                write!(f, "{}", char::from(byte))?;
            } else {
                write!(f, "\\x{byte:02x}")?;
            }
        }
        write!(f, ":{}", Address::from(issuer))
    }
}

impl FromStr for ClassicAsset {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let asset = if text == "native" { Some(Asset::Native) } else { Self::parse_credit(text) };
        asset.map(Self).ok_or_else(|| ParseError::new(text, "an asset (native or CODE:ISSUER)"))
    }
}

written_as_text!(ClassicAsset);

/// An asset as a user writes it: `XLM` or `native`, `CODE:ISSUER`, or its contract's address.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum TypedAsset {
    Classic(ClassicAsset),
    Contract(ContractId),
}

impl TypedAsset {
    pub fn key(&self, network: &Network) -> ContractId {
        match self {
            Self::Classic(asset) => asset.contract_id(network),
            Self::Contract(contract) => *contract,
        }
    }

    pub fn into_classic(self) -> Option<ClassicAsset> {
        match self {
            Self::Classic(asset) => Some(asset),
            Self::Contract(_) => None,
        }
    }
}

impl fmt::Display for TypedAsset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Classic(asset) => asset.fmt(f),
            Self::Contract(contract) => contract.fmt(f),
        }
    }
}

impl FromStr for TypedAsset {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        if text == LUMENS {
            return Ok(Self::Classic(ClassicAsset::NATIVE));
        }
        (text.parse().map(Self::Contract).or_else(|_| text.parse().map(Self::Classic)))
            .map_err(|_| ParseError::new(text, "an asset (XLM, native, CODE:ISSUER or C…)"))
    }
}

written_as_text!(TypedAsset);
