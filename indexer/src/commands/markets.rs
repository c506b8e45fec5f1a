use std::num::NonZeroU32;

use anyhow::Result;
use ledgerproof_core::price::Units;

use super::price::{or_unknown, percent, warn};
use crate::{
    api::{Api, Markets},
    context::Context,
    exit::Exit,
    output::{self, Format, table},
};

/// List the markets of 24 hours, by dollar volume
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  ledgerproof markets
  ledgerproof markets --asset XLM --source aquarius --limit 5")]
pub(crate) struct Args {
    /// Only markets with this asset: XLM, CODE:ISSUER or a contract's address
    #[arg(long)]
    asset: Option<String>,

    /// Only markets that traded on this venue
    #[arg(long)]
    source: Option<String>,

    /// Up to this UTC date, time or age [default: the last minute that the stored ledgers close]
    #[arg(long, value_name = "WHEN")]
    at: Option<String>,

    /// The most markets to list
    #[arg(long, default_value = "20")]
    limit: NonZeroU32,

    #[arg(long, default_value = "text")]
    format: Format,
}

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<Exit> {
        let limit = Some(self.limit.to_string());
        let given =
            [("asset", self.asset), ("source", self.source), ("at", self.at), ("limit", limit)];
        let markets = Api::for_command(context).await?.markets(&given).await?;
        match self.format {
            Format::Json => output::print_json(&markets)?,
            Format::Text => output::print(text(&markets))?,
        }
        warn(&markets.as_of);
        Ok(Exit::Done)
    }
}

fn text(markets: &Markets) -> String {
    let at = &markets.as_of.at;
    if markets.data.is_empty() {
        return format!("No market had a trade in the 24 hours to {at}");
    }
    let rows = markets.data.iter().map(|market| {
        let figures = &market.figures;
        let dollars = figures.usd_volume.as_deref().and_then(Units::from_decimal);
        let venues: Vec<_> = market.venues.iter().map(|it| it.source.as_str()).collect();
        [
            market.pair.clone(),
            or_unknown(figures.last_price.as_ref()),
            or_unknown(figures.change.as_deref().map(percent).as_ref()),
            or_unknown(dollars.map(|it| it.to_places(2)).as_ref()),
            figures.trades.to_string(),
            venues.join(", "),
        ]
    });
    let header = ["market", "last price", "change", "dollars", "trades", "venues"];
    let xlm = markets.xlm_usd.as_ref().map(|it| {
        format!(
            "; XLM is valued at {}{}",
            it.price,
            if it.firm { "" } else { ", which is indicative" }
        )
    });
    format!("24 hours to {at}{}\n\n{}", xlm.unwrap_or_default(), table(header, rows))
}
