//! The chain's markets of 24 hours, by dollar volume.

use std::{collections::BTreeSet, sync::Arc};

use ledgerproof_core::{ContractId, Timestamp, price::Units};
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    lists::source,
    price::{AsOf, at},
};
use crate::api::{
    coverage::Range,
    list::{encode, forward_params, page_rows, page_start},
    params::{Accepts, Param},
    pricer::{Ends, Market, Pricer, Tally},
    problem::Result,
    route::{Call, Route},
    tokens::Token,
};

#[derive(Serialize, JsonSchema)]
pub(crate) struct Markets {
    /// Those that cannot be valued come last, the busiest first.
    pub(crate) data: Vec<MarketRow>,
    /// Null at the end. Every page is of the same `at`.
    pub(crate) next: Option<String>,
    /// Each asset on the page.
    tokens: Vec<Arc<Token>>,
    pub(crate) xlm_usd: Option<XlmPrice>,
    #[serde(flatten)]
    pub(crate) as_of: AsOf,
}

/// The price at which amounts of XLM are valued.
#[derive(Serialize, JsonSchema)]
pub(crate) struct XlmPrice {
    pub(crate) price: String,
    /// If false, those values are only indicative.
    pub(crate) firm: bool,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct MarketRow {
    /// The labels of the base and the quote, for showing.
    pub(crate) pair: String,
    base: String,
    quote: String,
    /// What its quote is: `dollar`, `xlm`, or `market` for an asset with a firm price. Null if it
    /// cannot be valued.
    valued_by: Option<&'static str>,
    #[serde(flatten)]
    pub(crate) figures: Figures,
    pub(crate) venues: Vec<VenueRow>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct VenueRow {
    pub(crate) source: String,
    #[serde(flatten)]
    figures: Figures,
    ledgers: Range,
}

/// In whole units, and null where a token's decimals are not known.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Figures {
    /// Of the last trade that is not dust. Anyone can set it: `/v1/price` has one that they cannot.
    pub(crate) last_price: Option<String>,
    /// From the first such trade to the last, as a fraction: `-0.02` is 2% down.
    pub(crate) change: Option<String>,
    pub(crate) trades: i64,
    base_volume: Option<String>,
    quote_volume: Option<String>,
    pub(crate) usd_volume: Option<String>,
}

pub(super) fn route() -> Route {
    Route::new("/v1/markets", "The markets of 24 hours, by dollar volume", params(), |call| {
        if call.params.text("at").is_none() {
            call.api.keep_markets_warm();
        }
        markets(call)
    })
}

pub(in crate::api) fn params() -> Vec<Param> {
    let asset = Accepts::Asset.named("asset", "Only markets with this asset on either side.");
    let source =
        Param { about: "Only markets that traded on this venue, with their others.", ..source() };
    [asset, source, at()].into_iter().chain(forward_params()).collect()
}

pub(in crate::api) async fn markets(call: Call) -> Result<Markets> {
    let start = page_start::<(Timestamp, bool, usize)>(&call.params)?;
    let (pricer, skipped) = match start {
        Some((at, is_stale, place)) => {
            (Pricer::at(&call, at).await?.with_staleness(is_stale), place)
        }
        None => (Pricer::asked(&call).await?, 0),
    };
    let asset: Option<ContractId> = call.params.get("asset")?;
    let source = call.params.text("source");
    let limit = page_rows(&call)? as usize;
    let read = async {
        let board = pricer.board().await?;
        let is_wanted = |(_, market): &(usize, &Market)| {
            asset.is_none_or(|it| market.sides.contains(&it))
                && source.is_none_or(|it| market.venues.iter().any(|venue| venue.source == it))
        };
        let mut page: Vec<_> =
            board.iter().enumerate().skip(skipped).filter(is_wanted).take(limit + 1).collect();
        let next =
            page.get(limit).map(|(place, _)| encode(&(pricer.end(), pricer.is_stale, place)));
        page.truncate(limit);
        let assets = Vec::from_iter(page.iter().flat_map(|it| it.1.sides).collect::<BTreeSet<_>>());
        let tokens = pricer.tokens(&assets).await?;
        let mut data = Vec::new();
        for (place, market) in page {
            data.push(row(&pricer, place, market).await?);
        }
        Ok((data, next, tokens, XlmPrice::read(&pricer).await?))
    };
    let ((data, next, tokens, xlm_usd), coverage) = pricer.around(read).await?;
    Ok(Markets { data, next, tokens, xlm_usd, as_of: AsOf::new(&pricer, coverage) })
}

impl XlmPrice {
    pub(super) async fn read(pricer: &Pricer<'_>) -> Result<Option<Self>> {
        let worth = pricer.xlm_worth().await?;
        Ok(worth.map(|it| Self { price: it.dollars.to_string(), firm: it.is_firm }))
    }
}

async fn row(pricer: &Pricer<'_>, place: usize, market: &Market) -> Result<MarketRow> {
    let base = pricer.token(market.sides[0]).await?;
    let quote = pricer.token(market.sides[1]).await?;
    let ends = pricer.ends(place, market).await?;
    let figures = |venues: &[Tally], ends: &[Ends]| -> Result<Figures> {
        let first = ends.iter().flatten().map(|[first, _]| first).min();
        let last = ends.iter().flatten().map(|[_, last]| last).max();
        let quote_volume = Tally::volume(venues, 1, &quote)?;
        let dollars = market.worth.as_ref().map(|it| it.dollars.convert(&quote_volume));
        Ok(Figures {
            last_price: base.decimals.and(quote.decimals).and(last).map(|(_, it)| it.to_string()),
            change: first.zip(last).map(|((_, first), (_, last))| last.change_from(first)),
            trades: venues.iter().map(|it| it.trades).sum(),
            base_volume: base.show(&Tally::volume(venues, 0, &base)?),
            quote_volume: quote.show(&quote_volume),
            usd_volume: dollars.as_ref().map(Units::to_dollars),
        })
    };
    let venue = |(tally, ends): (&Tally, &Ends)| {
        let figures = figures(std::slice::from_ref(tally), std::slice::from_ref(ends))?;
        Ok(VenueRow { source: tally.source.clone(), figures, ledgers: tally.ledgers.into() })
    };
    Ok(MarketRow {
        pair: format!("{}/{}", base.label, quote.label),
        base: market.sides[0].to_string(),
        quote: market.sides[1].to_string(),
        valued_by: market.worth.as_ref().map(|it| it.basis),
        figures: figures(&market.venues, &ends)?,
        venues: market.venues.iter().zip(ends.iter()).map(venue).collect::<Result<_>>()?,
    })
}
