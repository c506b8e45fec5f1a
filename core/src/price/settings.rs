//! What the operator declares, because no ledger can: which assets are dollars, and which asset a
//! ticker means.

use std::{collections::BTreeMap, str::FromStr};

use serde::Deserialize;

use crate::{
    Address, ClassicAsset, ContractId, Hash, Network, ParseError, TypedAsset, table::labels,
};

const PUBNET_USDC: &str = "USDC:GA5ZSEJYB37JRC5AVCIA5MOP4RHTM335X2KGX3IHOJAPP5RE34K4KZVN";

labels! {
    /// Money that exchanges quote in, and that no asset is.
    Currency {
        Usd = "USD",
        Eur = "EUR",
        Gbp = "GBP",
        Jpy = "JPY",
        Chf = "CHF",
        Cad = "CAD",
        Aud = "AUD",
        Brl = "BRL",
        Mxn = "MXN",
        Try = "TRY",
    }
}

impl Currency {
    /// The tickers of the stablecoins that are taken for it, when that is asked for.
    pub fn stablecoins(self) -> &'static [&'static str] {
        match self {
            Self::Usd => &["USDC", "USDT", "DAI", "PYUSD", "USDP"],
            Self::Eur => &["EURC"],
            Self::Mxn => &["MXNe"],
            _ => &[],
        }
    }
}

/// The `[prices]` table of the settings file.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PriceSettings {
    /// `None` for the network's USDC.
    dollars: Option<Vec<TypedAsset>>,
    tickers: BTreeMap<Ticker, TypedAsset>,
    pub min_market_usd: u32,
    pub min_window_usd: u32,
}

impl Default for PriceSettings {
    fn default() -> Self {
        Self {
            dollars: None,
            tickers: BTreeMap::new(),
            min_market_usd: 1_000,
            min_window_usd: 10_000,
        }
    }
}

/// What an exchange or an oracle calls an asset.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
struct Ticker(String);

impl TryFrom<String> for Ticker {
    type Error = ParseError;

    fn try_from(text: String) -> Result<Self, ParseError> {
        if Currency::named(&text).is_some() {
            Err(ParseError::new(
                &text,
                "a ticker but a currency: list its stablecoins by their own",
            ))
        } else if text == ClassicAsset::NATIVE.code() {
            Err(ParseError::new(&text, "a ticker that can be declared: it is always the lumen"))
        } else if text.is_empty() || !text.bytes().all(|byte| byte.is_ascii_graphic()) {
            Err(ParseError::new(&text, "a ticker, such as EURC"))
        } else {
            Ok(Self(text))
        }
    }
}

/// The settings on one network.
#[derive(Clone, Debug)]
pub struct Declarations {
    pub xlm: ContractId,
    /// The first is the default quote.
    pub dollars: Vec<ContractId>,
    pub tickers: BTreeMap<String, ContractId>,
    /// The classic assets among all these.
    pub names: BTreeMap<ContractId, ClassicAsset>,
}

impl PriceSettings {
    pub fn on(&self, network: &Network) -> Declarations {
        let mut names = BTreeMap::new();
        let mut key = |asset: &TypedAsset| {
            let key = asset.key(network);
            names.extend(asset.clone().into_classic().map(|name| (key, name)));
            key
        };
        let usdc = usdc(network);
        let xlm = key(&TypedAsset::Classic(ClassicAsset::NATIVE));
        let mut dollars = Vec::new();
        for dollar in self.dollars.as_deref().unwrap_or(usdc.as_slice()).iter().map(&mut key) {
            if !dollars.contains(&dollar) {
                dollars.push(dollar);
            }
        }
        let mut tickers = BTreeMap::from([(ClassicAsset::NATIVE.code(), xlm)]);
        tickers.extend(usdc.iter().map(|it| ("USDC".to_owned(), key(it))));
        tickers.extend(self.tickers.iter().map(|(Ticker(name), it)| (name.clone(), key(it))));
        Declarations { xlm, dollars, tickers, names }
    }
}

/// Circle's on pubnet, and its stand-in on generated chains.
fn usdc(network: &Network) -> Option<TypedAsset> {
    let name = if *network == Network::pubnet() {
        PUBNET_USDC.to_owned()
    } else if *network == Network::generated() {
        format!("USDC:{}", Address::Account(Hash::of(["account USDC"]).0))
    } else {
        return None;
    };
    TypedAsset::from_str(&name).ok()
}
