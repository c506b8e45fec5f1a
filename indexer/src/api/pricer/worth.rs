//! What a trade is worth: by a declared dollar, else by XLM, else by an asset with a firm price.

use ledgerproof_core::{
    price::{Currency, Price, Units},
    rollup::DUST_BELOW,
};

use super::{DOLLARS, Leg, Node, Pricer};
use crate::api::{problem::Result, tokens::Token};

/// An asset's price values at most this many times what was traded to find that price. Else a
/// price that cost $10,000 of trading to fake could value any amount.
const MAX_LEVERAGE: u32 = 10;
/// A smaller trade sets no candle's price.
const DUST_CENTS: u32 = 1;
/// A larger one does, even if it is of so few units that rounding moves its price by over 1%.
const NEVER_DUST_DOLLARS: u32 = 10;

/// The dollar price of a side that trades are valued by.
#[derive(Clone)]
pub(in crate::api) struct Worth {
    pub(in crate::api) dollars: Price,
    /// Only XLM's is used when it is not.
    pub(in crate::api) is_firm: bool,
    /// `dollar`, `xlm` or `market`.
    pub(in crate::api) basis: &'static str,
    /// The most dollars of volume that it may value.
    limit: Option<Units>,
}

/// Which of a market's trades set prices. The amounts are smallest units of its quote.
pub(in crate::api) struct DustFloor {
    pub(in crate::api) least: String,
    /// Both sides need [`Self::UNITS`], unless the quote amount is this or more.
    pub(in crate::api) exempt: String,
}

impl DustFloor {
    pub(in crate::api) const UNITS: u32 = DUST_BELOW;

    /// A trade that cannot be valued goes by its units alone.
    pub(in crate::api) fn new(worth: Option<&Worth>, quote: &Token) -> Self {
        let amount =
            |dollars| Some(worth?.dollars.inverse().convert(&dollars).to_smallest(quote.scale()));
        Self {
            least: amount(Units::cents(DUST_CENTS)).unwrap_or_else(|| "0".into()),
            exempt: amount(Units::whole(NEVER_DUST_DOLLARS)).unwrap_or_else(|| "9".repeat(80)),
        }
    }
}

impl Worth {
    pub(in crate::api) fn of_a_dollar() -> Self {
        Self { dollars: Price::one(), is_firm: true, basis: "dollar", limit: None }
    }

    pub(in crate::api) fn of_xlm(dollars: Price, is_firm: bool) -> Self {
        Self { dollars, is_firm, basis: "xlm", limit: None }
    }

    fn through(leg: &Leg, quote: &Self) -> Self {
        let limit = leg.day_dollars.as_ref().map(|it| it * MAX_LEVERAGE);
        Self { dollars: leg.price.times(&quote.dollars), is_firm: true, basis: "market", limit }
    }

    /// The dollars of a volume, unless it is more than this price can vouch for.
    pub(in crate::api) fn value(&self, volume: &Units) -> Option<Units> {
        Some(self.dollars.convert(volume))
            .filter(|it| self.limit.as_ref().is_none_or(|max| it <= max))
    }
}

impl Pricer<'_> {
    /// The place of dollars and XLM in the order of trust. Less is better.
    pub(in crate::api) fn hub_rank(&self, node: Node) -> Option<usize> {
        self.hubs()
            .chain([DOLLARS])
            .position(|it| it == node)
            .map(|at| if node == DOLLARS { 0 } else { at })
    }

    pub(super) fn hubs(&self) -> impl Iterator<Item = Node> {
        let declared = &self.moment.declared;
        let assets = declared.dollars.iter().chain([&declared.xlm]).map(|it| Node::Asset(*it));
        [Node::Currency(Currency::Usd)].into_iter().chain(assets)
    }

    pub(in crate::api) fn is_dollar(&self, node: Node) -> bool {
        self.hub_rank(node).is_some() && node != self.xlm()
    }

    pub(in crate::api) fn xlm(&self) -> Node {
        Node::Asset(self.moment.declared.xlm)
    }

    pub(in crate::api) async fn xlm_worth(&self) -> Result<Option<Worth>> {
        let leg = self.measure([self.xlm(), DOLLARS], Some(&Worth::of_a_dollar())).await?;
        Ok(leg.map(|it| Worth::of_xlm(it.price.clone(), it.doubt.is_none())))
    }

    /// For a dollar, XLM, or an asset with a firm price in either.
    pub(in crate::api) async fn worth(&self, node: Node) -> Result<Option<Worth>> {
        if node == self.xlm() {
            return self.xlm_worth().await;
        } else if self.is_dollar(node) {
            return Ok(Some(Worth::of_a_dollar()));
        }
        let dollar = Worth::of_a_dollar();
        if let Some(leg) = self.measure_if_firm([node, DOLLARS], &dollar).await? {
            return Ok(Some(Worth::through(&leg, &dollar)));
        }
        let Some(xlm) = self.xlm_worth().await? else { return Ok(None) };
        let leg = self.measure_if_firm([node, self.xlm()], &xlm).await?;
        Ok(leg.map(|leg| Worth::through(&leg, &xlm)))
    }

    /// For an asset with a firm price in one that has a [`Self::worth`].
    async fn distant_worth(&self, node: Node) -> Result<Option<Worth>> {
        let Node::Asset(asset) = node else { return Ok(None) };
        for partner in self.partners(asset).await? {
            if self.activity(node, partner).await?.is_some_and(|it| it.is_steady)
                && let Some(theirs) = self.worth(partner).await?
                && let Some(leg) = self.measure_if_firm([node, partner], &theirs).await?
            {
                return Ok(Some(Worth::through(&leg, &theirs)));
            }
        }
        Ok(None)
    }

    /// A market's base and quote, if one of its sides is a dollar or XLM.
    pub(in crate::api) fn by_hub(&self, one: Node, other: Node) -> Option<[Node; 2]> {
        let quote =
            [one, other].into_iter().filter_map(|it| Some((self.hub_rank(it)?, it))).min()?.1;
        Some([if quote == one { other } else { one }, quote])
    }

    /// A market's base and quote, and the quote's worth. The order in which they are given does not
    /// matter, so a price and its inverse rest on the same trades.
    pub(super) async fn orient(
        &self,
        one: Node,
        other: Node,
    ) -> Result<([Node; 2], Option<Worth>)> {
        if let Some(sides) = self.by_hub(one, other) {
            return Ok((sides, self.worth(sides[1]).await?));
        }
        let sorted = [one.min(other), one.max(other)];
        let ways = [sorted, [sorted[1], sorted[0]]];
        for sides in ways {
            if let Some(worth) = self.worth(sides[1]).await? {
                return Ok((sides, Some(worth)));
            }
        }
        for sides in ways {
            if let Some(worth) = self.distant_worth(sides[1]).await? {
                return Ok((sides, Some(worth)));
            }
        }
        Ok((sorted, None))
    }
}
