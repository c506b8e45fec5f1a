//! Looks up tokens' decimals, symbols and names.

use std::{collections::BTreeMap, sync::Arc};

use ledgerproof_core::{
    ClassicAsset, ContractId, LedgerRange, LedgerSeq,
    price::{Declarations, Units},
    token::{MAX_DECIMALS, Metadata, Provenance, Sighting, TokenDescription},
};
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    database::ledger,
    problem::{Problem, Result},
    route::Call,
};

/// For each asset: its classic name, its sightings on both sides of ledger `$2`, and its instance at
/// the loaded checkpoint.
const KNOWN: &str = "SELECT wanted, found.* FROM unnest($1::text[]) AS wanted, LATERAL ( \
    SELECT NULL::bigint, NULL::bigint, NULL::text, name, NULL::bytea FROM assets WHERE asset = wanted \
    UNION ALL SELECT NULL, NULL, NULL, name, NULL FROM state_assets WHERE asset = wanted \
    UNION ALL (SELECT ledger, decimals, symbol, name COLLATE \"C\", NULL FROM tokens \
        WHERE asset = wanted AND ledger <= $2 ORDER BY ledger DESC LIMIT 1) \
    UNION ALL (SELECT ledger, decimals, symbol, name COLLATE \"C\", NULL FROM tokens \
        WHERE asset = wanted AND ledger > $2 ORDER BY ledger LIMIT 1) \
    UNION ALL SELECT ledger, NULL, NULL, NULL, entry_xdr FROM state_contracts WHERE contract = wanted \
    OFFSET 0) found";

type Known = (String, Option<i64>, Option<i64>, Option<String>, Option<String>, Option<Vec<u8>>);

/// Of a symbol in a label.
const LABEL_CHARS: usize = 24;

pub(super) type Tokens = BTreeMap<ContractId, Arc<Token>>;

/// What is not known is null. Each `_from` is `classic`, `setting`, `instance`, `state` or `shipped`.
#[derive(Clone, Serialize, JsonSchema)]
pub(crate) struct Token {
    /// The address of its contract, by which every row names it.
    asset: String,
    /// `native` or `CODE:ISSUER`. Null unless it is known to be a classic asset.
    name: Option<String>,
    /// For showing. Only XLM and an asset with a declared ticker go without part of an address.
    pub(crate) label: String,
    pub(super) decimals: Option<u32>,
    decimals_from: Option<&'static str>,
    /// Anyone's to choose: it identifies nothing.
    symbol: Option<String>,
    symbol_from: Option<&'static str>,
    /// What the token calls itself, which identifies nothing either.
    #[serde(rename = "token_name")]
    own_name: Option<String>,
    #[serde(rename = "token_name_from")]
    own_name_from: Option<&'static str>,
    /// The ledger at which its instance entry was read.
    seen_in: Option<u32>,
}

impl Token {
    /// As they were last seen, in the same order.
    pub(super) async fn newest(
        call: &Call,
        assets: &[ContractId],
        typed: &[ClassicAsset],
    ) -> Result<Vec<Arc<Self>>> {
        let tokens = Self::read(call, assets, LedgerRange::ALL.last(), typed).await?;
        Ok(assets.iter().filter_map(|it| tokens.get(it).cloned()).collect())
    }

    /// Each token as of a ledger, or as it was first seen after that. `typed` are those that the
    /// request gave by their classic names.
    pub(super) async fn read(
        call: &Call,
        assets: &[ContractId],
        as_of: LedgerSeq,
        typed: &[ClassicAsset],
    ) -> Result<Tokens> {
        let network = call.snapshot.network();
        let declared = call.api.settings.prices.on(&network);
        let mut names = declared.names.clone();
        names.extend(typed.iter().map(|it| (it.contract_id(&network), it.clone())));
        let mut sightings = BTreeMap::<_, Vec<_>>::new();
        let keys: Vec<_> = assets.iter().map(ToString::to_string).collect();
        let query = sqlx::query_as(KNOWN).bind(keys).bind(i64::from(as_of.0));
        for known in call.api.database.all::<Known>(query).await? {
            let Ok(asset) = known.0.parse::<ContractId>() else { continue };
            if let (_, None, _, _, Some(name), _) = &known
                && let Ok(name) = name.parse()
            {
                names.entry(asset).or_insert(name);
            }
            sightings.entry(asset).or_default().extend(sighting(call, known).await?);
        }

        let settings = call.api.settings.tokens.iter();
        let settings: BTreeMap<_, _> = settings.map(|(it, set)| (it.key(&network), set)).collect();
        let nearness =
            |it: &&Sighting| (it.ledger > as_of, it.ledger.0.abs_diff(as_of.0), it.provenance);
        let describe = |asset: &ContractId| {
            let nearest = sightings.get(asset).and_then(|all| all.iter().min_by_key(nearness));
            let name = names.get(asset).cloned();
            let setting = settings.get(asset).copied();
            let description = TokenDescription::new(*asset, &network, name, setting, nearest);
            (*asset, Arc::new(Self::new(description, &declared)))
        };
        Ok(assets.iter().map(describe).collect())
    }

    fn new(token: TokenDescription, declared: &Declarations) -> Self {
        let label = label(&token, declared);
        let (decimals, decimals_from) = token.decimals.unzip();
        let (symbol, symbol_from) = token.symbol.unzip();
        let (own_name, own_name_from) = token.name.unzip();
        Self {
            asset: token.asset.to_string(),
            name: token.classic.map(|it| it.to_string()),
            label,
            decimals,
            decimals_from: decimals_from.map(Provenance::name),
            symbol,
            symbol_from: symbol_from.map(Provenance::name),
            own_name,
            own_name_from: own_name_from.map(Provenance::name),
            seen_in: token.seen_in.map(|it| it.0),
        }
    }

    pub(super) fn is_classic(&self) -> bool {
        self.name.is_some()
    }

    /// A token of unknown decimals is counted in smallest units. That cancels out along a route,
    /// and no amount or price of it is shown.
    pub(super) fn scale(&self) -> u32 {
        self.decimals.unwrap_or(0)
    }

    /// Takes a stored amount.
    pub(super) fn units(&self, smallest: &str) -> Result<Units> {
        Units::from_smallest(smallest, self.scale()).ok_or_else(|| Problem::bad_number(smallest))
    }

    pub(super) fn show(&self, amount: &Units) -> Option<String> {
        self.decimals.map(|_| amount.to_string())
    }
}

async fn sighting(call: &Call, known: Known) -> Result<Option<Sighting>> {
    let (_, Some(at), decimals, symbol, name, instance) = known else { return Ok(None) };
    let (provenance, metadata) = if let Some(entry) = instance {
        let options = call.api.stores.pipeline().options();
        let limits = options.limits;
        let found = options.workers.run(move || Metadata::of_instance(&entry, &limits)).await;
        let found = found.map_err(|error| Problem::internal(&error))?;
        (Provenance::State, found.map(|(_, metadata)| metadata).unwrap_or_default())
    } else {
        let decimals = decimals.and_then(|it| it.try_into().ok()).filter(|it| *it <= MAX_DECIMALS);
        (Provenance::Instance, Metadata { decimals, symbol, name })
    };
    Ok(Some(Sighting { ledger: ledger(at), provenance, metadata }))
}

/// A token's own symbol is cut down to letters and digits, so that it cannot pass for a label.
fn label(token: &TokenDescription, declared: &Declarations) -> String {
    if let Some((ticker, _)) = declared.tickers.iter().find(|(_, it)| **it == token.asset) {
        return ticker.clone();
    }
    let issuer = token.classic.as_ref().and_then(ClassicAsset::issuer);
    let address = issuer.unwrap_or(token.asset.into()).to_string();
    let short = format!("{}…{}", &address[..4], &address[address.len() - 4..]);
    let symbol = token.symbol.iter().flat_map(|(symbol, _)| symbol.chars());
    let symbol: String =
        symbol.filter(|c| c.is_ascii_alphanumeric() || *c == '-').take(LABEL_CHARS).collect();
    if symbol.is_empty() { short } else { format!("{symbol}:{short}") }
}
