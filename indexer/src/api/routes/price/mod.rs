//! An asset's price: once, for several assets, or as a stream.

mod answer;
mod stream;

use std::sync::Arc;

use ledgerproof_core::{
    ContractId,
    price::{Currency, Doubt},
};
use schemars::JsonSchema;
use serde::Serialize;

use self::answer::{AssetPrice, Question};
use crate::api::{
    coverage::Coverage,
    params::{Accepts, Param},
    pricer::{Node, Pricer},
    problem::{Problem, Result},
    route::{Call, Route},
};

#[derive(Serialize, JsonSchema)]
pub(crate) struct OnePrice {
    #[serde(flatten)]
    pub(crate) price: AssetPrice,
    #[serde(flatten)]
    pub(crate) as_of: AsOf,
}

#[derive(Serialize, JsonSchema)]
struct Prices {
    /// In the order in which they were asked for.
    data: Vec<AssetPrice>,
    #[serde(flatten)]
    as_of: AsOf,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct AsOf {
    /// The end of the last minute that counts.
    pub(crate) at: String,
    /// True if no `at` was given, and the store is more than three minutes behind the clock.
    pub(crate) stale: bool,
    /// Of the trades of the 24 hours before `at`.
    pub(crate) coverage: Coverage,
}

impl AsOf {
    pub(super) fn new(pricer: &Pricer, coverage: Coverage) -> Self {
        Self { at: pricer.end().to_string(), stale: pricer.is_stale, coverage }
    }
}

pub(super) fn routes() -> [Route; 3] {
    let several = [terms(several_assets()), vec![at()]].concat();
    [
        Route::new("/v1/price", "An asset's price, in whole units", params(), price),
        Route::new("/v1/price/batch", "Several assets' prices at one time", several, batch),
        stream::route(),
    ]
}

pub(in crate::api) fn params() -> Vec<Param> {
    [terms(Accepts::Asset.named("asset", "What is priced.")), vec![at()]].concat()
}

pub(super) fn at() -> Param {
    Accepts::Time
        .named("at", "Use the minutes that had ended by this time: the stored ones by default.")
}

fn several_assets() -> Param {
    Accepts::Assets.named("asset", "What is priced, separated by commas.")
}

fn terms(asset: Param) -> Vec<Param> {
    let quote =
        "An asset, or a currency such as `USD`: the first declared dollar asset by default.";
    let peg = "Take the currency's stablecoins for the currency itself.";
    vec![
        asset.required(),
        Accepts::AssetOrCurrency.named("quote", quote),
        Accepts::OneOf(vec!["true", "false"]).named("peg", peg),
    ]
}

pub(in crate::api) async fn price(call: Call) -> Result<OnePrice> {
    let Prices { mut data, as_of } = prices(&call).await?;
    let price = data.pop().ok_or_else(|| Problem::parameter("asset", "it is required"))?;
    Ok(OnePrice { price, as_of })
}

async fn batch(call: Call) -> Result<Prices> {
    prices(&call).await
}

async fn prices(call: &Call) -> Result<Prices> {
    let pricer = Pricer::asked(call).await?;
    let quote = quote(call, &pricer)?;
    let assets: Vec<ContractId> = call.params.each("asset")?;
    let read = async {
        pricer.tokens(&assets).await?;
        let mut questions = Vec::new();
        for &asset in &assets {
            questions.push(ask(&pricer, asset, quote).await?);
        }
        Ok(questions)
    };
    let (questions, coverage) = pricer.around(read).await?;
    let mut data = Vec::new();
    for question in questions {
        data.push(question.answer(&pricer, &coverage).await?);
    }
    Ok(Prices { data, as_of: AsOf::new(&pricer, coverage) })
}

fn quote(call: &Call, pricer: &Pricer) -> Result<Node> {
    let is_pegged = call.params.text("peg") == Some("true");
    let quote = match call.params.text("quote").map(Currency::named) {
        Some(Some(currency)) => Node::Currency(currency),
        Some(None) => Node::Asset(call.params.require("quote")?),
        None if is_pegged => Node::Currency(Currency::Usd),
        None => pricer.default_quote(),
    };
    match quote {
        Node::Currency(currency) if is_pegged => Ok(Node::Pegged(currency)),
        _ if is_pegged => {
            Err(Problem::parameter("peg", "it needs a currency as `quote`, such as USD"))
        }
        _ => Ok(quote),
    }
}

/// A stablecoin is never taken for its currency in its own price, which would then always be 1.
async fn ask(pricer: &Pricer<'_>, asset: ContractId, quote: Node) -> Result<Question> {
    let base = Node::Asset(asset);
    let quote = match quote {
        Node::Pegged(currency) if pricer.overlap(base, quote) => Node::Currency(currency),
        other => other,
    };
    let quotation = pricer.quotation(base, quote).await?;
    if let Node::Currency(currency) = quote
        && quotation.figure.is_none()
        && !pricer.overlap(base, Node::Pegged(currency))
    {
        let mut pegged =
            Arc::unwrap_or_clone(pricer.quotation(base, Node::Pegged(currency)).await?);
        if pegged.figure.is_some() {
            pegged.doubt = Some(Doubt::NeedsPeg);
            return Ok(Question { asset, quote: Node::Pegged(currency), quotation: pegged.into() });
        }
    }
    Ok(Question { asset, quote, quotation })
}
