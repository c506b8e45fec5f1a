//! A price as it is sent: the figure, and all that stands behind it.

use std::{collections::BTreeSet, sync::Arc};

use ledgerproof_core::{
    ContractId,
    price::{Doubt, Price, Units},
};
use schemars::JsonSchema;
use serde::Serialize;

use crate::api::{
    coverage::{Coverage, Range},
    pricer::{Feed, Leg, Node, Pricer, Quotation},
    problem::Result,
    tokens::Token,
};

/// An oracle that is further than this from the price diverges.
const DIVERGES_PERCENT: u32 = 2;

/// Prices and volumes are decimals, in whole units.
#[derive(Serialize, JsonSchema)]
pub(crate) struct AssetPrice {
    /// The labels of the asset and the quote, for showing.
    pub(crate) pair: String,
    asset: String,
    /// An asset's address, or a currency.
    quote: String,
    /// Of the quote, for one of the asset. Null unless it is firm.
    pub(crate) price: Option<String>,
    /// Where `price` is null, the best figure that there is. Someone may have set it.
    pub(crate) indicative: Option<String>,
    /// Why `price` is null: `no_market`, `unknown_decimals`, `needs_peg`, `unvalued`, `thin_market`,
    /// `thin_window`, `one_party`, `disputed`, `moved`, `no_recent_trade` or `incomplete`.
    pub(crate) reason: Option<&'static str>,
    /// The reason in a sentence.
    pub(crate) explanation: Option<&'static str>,
    /// The assets and currencies between the two. Empty for a direct market.
    via: Vec<String>,
    /// The markets from the asset to the quote. Their prices multiply to the figure.
    pub(crate) legs: Vec<PricedLeg>,
    /// What the answer rests on that no ledger's hash covers: `decimals`, `dollar_assets`,
    /// `exchange_trades`, `peg` or `unproven_trades`.
    pub(crate) unprovable: Vec<&'static str>,
    pub(crate) oracles: Vec<Oracle>,
    /// Each asset on the route.
    tokens: Vec<Arc<Token>>,
}

/// Amounts of a token whose decimals are not known are null.
#[derive(Serialize, JsonSchema)]
pub(crate) struct PricedLeg {
    pub(crate) pair: String,
    base: String,
    quote: String,
    pub(crate) price: Option<String>,
    /// Null if this leg is firm.
    pub(crate) reason: Option<&'static str>,
    /// Its window, which ends at `at`, begins here.
    pub(crate) since: String,
    /// Of the trades that count. Null if they cannot be valued.
    usd_volume: Option<String>,
    /// The trades that were dropped as outliers.
    pub(crate) outliers: usize,
    pub(crate) venues: Vec<Venue>,
}

/// The trades that count, on one venue.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Venue {
    /// A source or an exchange.
    #[serde(rename = "venue")]
    pub(crate) name: String,
    /// On an exchange, its own market.
    pub(crate) market: Option<String>,
    pub(crate) trades: usize,
    pub(crate) base_volume: Option<String>,
    pub(crate) quote_volume: Option<String>,
    /// Null on an exchange.
    pub(crate) ledgers: Option<Range>,
    /// Whether those ledgers' hashes cover every one of these trades.
    pub(crate) provable: bool,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Oracle {
    pub(crate) source: String,
    contract: String,
    /// The feed's own: an asset's address or a ticker.
    pub(crate) quote: String,
    pub(crate) price: String,
    pub(crate) published_at: String,
    ledger: i64,
    provable: bool,
    /// The figure over the oracle's price, less 1. Null without a figure.
    pub(crate) divergence: Option<String>,
    /// Whether they are more than 2% apart.
    pub(crate) diverges: Option<bool>,
}

pub(super) struct Question {
    pub(super) asset: ContractId,
    pub(super) quote: Node,
    pub(super) quotation: Arc<Quotation>,
}

/// A node, as it is shown.
struct Side {
    key: String,
    label: String,
    /// `None` for a currency.
    token: Option<Arc<Token>>,
}

impl Side {
    async fn of(pricer: &Pricer<'_>, node: Node) -> Result<Self> {
        Ok(match node {
            Node::Asset(asset) => {
                let token = pricer.token(asset).await?;
                Self { key: asset.to_string(), label: token.label.clone(), token: Some(token) }
            }
            Node::Currency(it) | Node::Pegged(it) => {
                Self { key: it.to_string(), label: it.to_string(), token: None }
            }
        })
    }

    fn has_scale(&self) -> bool {
        self.token.as_ref().is_none_or(|it| it.decimals.is_some())
    }

    fn show(&self, amount: &Units) -> Option<String> {
        self.has_scale().then(|| amount.to_string())
    }
}

impl Question {
    pub(super) async fn answer(
        self,
        pricer: &Pricer<'_>,
        coverage: &Coverage,
    ) -> Result<AssetPrice> {
        let Quotation { figure, doubt, route, legs } = &*self.quotation;
        let between = route.get(1..route.len().saturating_sub(1)).unwrap_or_default();
        let mut via = Vec::new();
        for node in between {
            via.push(Side::of(pricer, *node).await?);
        }
        let asset = Side::of(pricer, Node::Asset(self.asset)).await?;
        let quote = Side::of(pricer, self.quote).await?;
        let feeds = pricer.feeds(self.asset).await?;

        let has_scale = asset.has_scale() && quote.has_scale();
        let doubt = if figure.is_some() && !has_scale {
            Some(Doubt::UnknownDecimals)
        } else {
            doubt.or_else(|| legs.iter().find_map(|leg| leg_doubt(leg, coverage)))
        };
        let figure = figure.as_ref().filter(|_| has_scale);
        let shown = figure.map(Price::to_string);
        let (price, indicative) = if doubt.is_none() { (shown, None) } else { (None, shown) };
        let comparable = pricer.comparable_quotes(self.quote);
        let oracles = feeds.iter().filter(|feed| comparable.contains(&feed.quote));

        let sides: Vec<_> = [&asset].into_iter().chain(&via).chain([&quote]).collect();
        let steps = legs.iter().zip(route).zip(sides.iter().zip(sides.iter().skip(1)));
        let leg = |((leg, from), (base, quote)): ((&Arc<Leg>, &Node), (&&Side, &&Side))| {
            PricedLeg::new(leg, leg.sides[0] != *from, [base, quote], coverage)
        };
        Ok(AssetPrice {
            pair: format!("{}/{}", asset.label, quote.label),
            asset: asset.key.clone(),
            quote: quote.key.clone(),
            price,
            indicative,
            reason: doubt.map(Doubt::name),
            explanation: doubt.map(Doubt::explanation),
            via: via.iter().map(|it| it.key.clone()).collect(),
            legs: steps.map(leg).collect(),
            unprovable: self.unprovable([&asset, &quote]),
            oracles: oracles.map(|feed| Oracle::new(feed, figure)).collect(),
            tokens: sides.iter().filter_map(|it| it.token.clone()).collect(),
        })
    }

    fn unprovable(&self, ends: [&Side; 2]) -> Vec<&'static str> {
        let legs = &self.quotation.legs;
        let mut inputs = BTreeSet::new();
        for ((_, market), traded) in legs.iter().flat_map(|leg| &leg.venues) {
            if traded.has_unproven {
                inputs.insert(if market.is_some() { "exchange_trades" } else { "unproven_trades" });
            }
        }
        let is_token = |side: &&Side| side.token.as_ref().is_some_and(|it| !it.is_classic());
        let others = [
            ("decimals", ends.iter().any(is_token)),
            ("dollar_assets", legs.iter().any(|leg| leg.dollars.is_some())),
            ("peg", matches!(self.quote, Node::Pegged(_))),
        ];
        inputs.extend(others.iter().filter(|it| it.1 && !legs.is_empty()).map(|it| it.0));
        inputs.into_iter().collect()
    }
}

fn leg_doubt(leg: &Leg, coverage: &Coverage) -> Option<Doubt> {
    leg.doubt.or(leg.ledgers.is_some_and(|it| coverage.lacks(it)).then_some(Doubt::Incomplete))
}

impl PricedLeg {
    /// `is_turned` if the route goes from the leg's quote to its base.
    fn new(leg: &Leg, is_turned: bool, [base, quote]: [&Side; 2], coverage: &Coverage) -> Self {
        let price = if is_turned { leg.price.inverse() } else { leg.price.clone() };
        let venues = leg.venues.iter().map(|((name, market), traded)| Venue {
            name: name.clone(),
            market: market.clone(),
            trades: traded.trades,
            base_volume: base.show(&traded.volumes[usize::from(is_turned)]),
            quote_volume: quote.show(&traded.volumes[usize::from(!is_turned)]),
            ledgers: traded.ledgers.map(Into::into),
            provable: !traded.has_unproven,
        });
        Self {
            pair: format!("{}/{}", base.label, quote.label),
            base: base.key.clone(),
            quote: quote.key.clone(),
            price: (base.has_scale() && quote.has_scale()).then(|| price.to_string()),
            reason: leg_doubt(leg, coverage).map(Doubt::name),
            since: leg.since.to_string(),
            usd_volume: leg.dollars.as_ref().map(Units::to_dollars),
            outliers: leg.dropped,
            venues: venues.collect(),
        }
    }
}

impl Oracle {
    fn new(feed: &Feed, figure: Option<&Price>) -> Self {
        Self {
            source: feed.source.clone(),
            contract: feed.contract.clone(),
            quote: feed.quote.clone(),
            price: feed.price.to_string(),
            published_at: feed.published_at.to_string(),
            ledger: feed.ledger,
            provable: feed.is_proven,
            divergence: figure.map(|it| it.change_from(&feed.price)),
            diverges: figure.map(|it| !it.is_within(DIVERGES_PERCENT, &feed.price)),
        }
    }
}
