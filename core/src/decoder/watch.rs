use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{ContractId, Network, ParseError, TypedAsset};

/// The assets whose transfers and holdings are kept.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Watch {
    #[default]
    None,
    /// By key.
    Assets(BTreeSet<ContractId>),
    All,
}

impl Watch {
    /// Each word is `all`, `none`, or an asset in any spelling. The result covers them all.
    pub fn parse(words: &[impl AsRef<str>], network: &Network) -> Result<Self, ParseError> {
        let words = || words.iter().map(|word| word.as_ref().trim());
        let assets = words().filter(|word| !["all", "none"].contains(word));
        let assets: BTreeSet<_> =
            assets.map(|word| asset_key(word, network)).collect::<Result<_, _>>()?;
        Ok(if words().any(|word| word == "all") {
            Self::All
        } else if assets.is_empty() {
            Self::None
        } else {
            Self::Assets(assets)
        })
    }

    /// What either watches.
    pub fn union(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::All, _) | (_, Self::All) => Self::All,
            (Self::None, watch) | (watch, Self::None) => watch.clone(),
            (Self::Assets(one), Self::Assets(other)) => Self::Assets(one | other),
        }
    }

    /// What both watch.
    pub fn intersection(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::All, watch) | (watch, Self::All) => watch.clone(),
            (Self::Assets(one), Self::Assets(other)) if !one.is_disjoint(other) => {
                Self::Assets(one & other)
            }
            _ => Self::None,
        }
    }

    pub fn covers(&self, asset: &ContractId) -> bool {
        match self {
            Self::None => false,
            Self::Assets(assets) => assets.contains(asset),
            Self::All => true,
        }
    }
}

/// The key of a [`TypedAsset`].
pub fn asset_key(text: &str, network: &Network) -> Result<ContractId, ParseError> {
    text.parse::<TypedAsset>().map(|asset| asset.key(network))
}
