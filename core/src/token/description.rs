//! All that is known of a token, and where each part came from.

use super::Metadata;
use crate::{ClassicAsset, ContractId, LedgerSeq, Network, table::labels};

const CLASSIC_DECIMALS: u32 = 7;

/// The decimals of pubnet tokens whose instance a stretch of ledgers may never show.
const SHIPPED: &[(&str, u32)] = &[
    // Comet's BLND/USDC pool, whose shares are Blend's backstop token.
    ("CAS3FL6TLZKDGGSISDBWGGPXT3NRR4DYTZD7YOD3HMYO6LTJUVGRVEAM", 7),
    // Traded on Aquarius.
    ("CC2RBGYNCFBCVENIDL5BFBWPH4OUZM2UA3OD2K2N54GLMWCC4KWPVAGO", 9),
];

labels! {
    /// Where a fact about a token came from. An earlier one overrides a later one.
    Provenance {
        /// The address derives from a classic asset.
        Classic = "classic",
        Setting = "setting",
        /// Its instance entry, in an indexed ledger.
        Instance = "instance",
        /// Its instance entry, at a loaded checkpoint.
        State = "state",
        Shipped = "shipped",
    }
}

/// A token's instance entry at one ledger.
#[derive(Clone, Debug)]
pub struct Sighting {
    pub ledger: LedgerSeq,
    pub provenance: Provenance,
    pub metadata: Metadata,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TokenDescription {
    pub asset: ContractId,
    /// The only name that identifies it.
    pub classic: Option<ClassicAsset>,
    pub decimals: Option<(u32, Provenance)>,
    pub symbol: Option<(String, Provenance)>,
    pub name: Option<(String, Provenance)>,
    /// The ledger of the sighting that was used.
    pub seen_in: Option<LedgerSeq>,
}

impl TokenDescription {
    /// `claimed` is believed, as is a sighting's name, only if the address derives from it.
    pub fn new(
        asset: ContractId,
        network: &Network,
        claimed: Option<ClassicAsset>,
        setting: Option<&Metadata>,
        sighting: Option<&Sighting>,
    ) -> Self {
        let own_name = sighting.and_then(|it| it.metadata.name.as_deref()?.parse().ok());
        let mut names = [claimed, own_name, Some(ClassicAsset::NATIVE)].into_iter().flatten();
        let classic = names.find(|name| name.contract_id(network) == asset);
        let of_classic = classic.as_ref().map(|it| Metadata {
            decimals: Some(CLASSIC_DECIMALS),
            symbol: Some(it.code()),
            name: Some(it.to_string()),
        });
        let shipped = shipped(asset, network);
        let known = [
            of_classic.as_ref().map(|it| (it, Provenance::Classic)),
            setting.map(|it| (it, Provenance::Setting)),
            sighting.map(|it| (&it.metadata, it.provenance)),
            shipped.as_ref().map(|it| (it, Provenance::Shipped)),
        ];
        let known = || known.into_iter().flatten();
        Self {
            asset,
            decimals: known().find_map(|(it, from)| Some((it.decimals?, from))),
            symbol: known().find_map(|(it, from)| Some((it.symbol.clone()?, from))),
            name: known().find_map(|(it, from)| Some((it.name.clone()?, from))),
            seen_in: if classic.is_none() { sighting.map(|it| it.ledger) } else { None },
            classic,
        }
    }
}

fn shipped(asset: ContractId, network: &Network) -> Option<Metadata> {
    if *network != Network::pubnet() {
        return None;
    }
    let address = asset.to_string();
    let (_, decimals) = SHIPPED.iter().find(|(listed, _)| *listed == address)?;
    Some(Metadata { decimals: Some(*decimals), ..Metadata::default() })
}
