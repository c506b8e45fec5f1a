//! The markets that lead from an asset to its quote.

use std::{cmp::Reverse, collections::BTreeSet, sync::Arc};

use ledgerproof_core::price::{Doubt, Price};

use super::{DAY, Leg, Node, Pricer};
use crate::api::problem::Result;

const MAX_LEGS: usize = 3;
/// Firm routes can differ by their windows and their fees, but not by more than this.
const MAX_DISAGREEMENT_PERCENT: u32 = 10;

/// An asset's price along one route.
#[derive(Clone)]
pub(in crate::api) struct Quotation {
    /// `None` if there is no route.
    pub(in crate::api) figure: Option<Price>,
    pub(in crate::api) doubt: Option<Doubt>,
    /// From the asset to the quote.
    pub(in crate::api) route: Vec<Node>,
    pub(in crate::api) legs: Vec<Arc<Leg>>,
}

impl Quotation {
    fn along(route: Vec<Node>, legs: Vec<Arc<Leg>>) -> Self {
        let step = |price: Price, (from, leg): (&Node, &Arc<Leg>)| {
            if leg.sides[0] == *from {
                price.times(&leg.price)
            } else {
                price.times(&leg.price.inverse())
            }
        };
        let figure = Some(route.iter().zip(&legs).fold(Price::one(), step));
        // A leg that cannot be valued is the effect of another's doubt, if another has one.
        let doubt = legs.iter().filter_map(|it| it.doubt).min_by_key(|it| *it == Doubt::Unvalued);
        Self { figure, doubt, route, legs }
    }

    fn agrees_with(&self, other: &Self) -> bool {
        let both = self.figure.as_ref().zip(other.figure.as_ref());
        both.is_some_and(|(ours, theirs)| ours.is_within(MAX_DISAGREEMENT_PERCENT, theirs))
    }
}

impl Pricer<'_> {
    pub(in crate::api) async fn quotation(
        &self,
        asset: Node,
        quote: Node,
    ) -> Result<Arc<Quotation>> {
        let find = async { self.find(asset, quote).await.map(Arc::new) };
        self.moment.quotations.get([asset, quote], Box::pin(find)).await
    }

    async fn find(&self, asset: Node, quote: Node) -> Result<Quotation> {
        if asset == quote {
            return Ok(Quotation::along(Vec::new(), Vec::new()));
        }
        // Another route would only hide that the market itself has moved.
        if self.activity(asset, quote).await?.is_some_and(|it| it.is_steady)
            && let Some(direct) = self.leg(asset, quote).await?
            && direct.doubt.is_some_and(Doubt::is_conflict)
        {
            return Ok(Quotation::along(vec![asset, quote], vec![direct]));
        }
        for legs in 1..=MAX_LEGS {
            let mut firm = self.firm_routes(asset, quote, legs).await?;
            firm.sort_by(|one, other| one.figure.cmp(&other.figure));
            let Some(mut median) = firm.get(firm.len().saturating_sub(1) / 2).cloned() else {
                continue;
            };
            // Anyone can open a market where there was none, and so make a shorter route.
            if legs < MAX_LEGS {
                firm.extend(self.firm_routes(asset, quote, legs + 1).await?);
            }
            if !firm.iter().all(|it| it.agrees_with(&median)) {
                median.doubt = Some(Doubt::Disputed);
            }
            return Ok(median);
        }
        self.best_weak_route(asset, quote).await
    }

    async fn firm_routes(&self, asset: Node, quote: Node, legs: usize) -> Result<Vec<Quotation>> {
        let mut firm = Vec::new();
        'routes: for route in self.routes(asset, quote, legs).await? {
            let mut found = Vec::new();
            for (from, to) in steps(&route) {
                let Some(leg) = self.firm_leg(from, to).await? else { continue 'routes };
                found.push(leg);
            }
            firm.push(Quotation::along(route, found));
        }
        Ok(firm)
    }

    /// The route whose thinnest market had the most dollars. It has three legs only if it must.
    async fn best_weak_route(&self, asset: Node, quote: Node) -> Result<Quotation> {
        let mut routes = self.routes(asset, quote, 1).await?;
        routes.extend(self.routes(asset, quote, 2).await?);
        if routes.is_empty() {
            routes = self.routes(asset, quote, MAX_LEGS).await?;
        }
        let mut ranked = Vec::new();
        for route in routes {
            let mut dollars = Vec::new();
            for (from, to) in steps(&route) {
                let (sides, worth) = self.orient(from, to).await?;
                let both = worth.zip(self.activity(from, to).await?);
                dollars
                    .push(both.map(|(worth, it)| worth.dollars.convert(it.volume(sides[1], DAY))));
            }
            ranked.push((dollars.into_iter().min().flatten(), route));
        }
        ranked.sort_by_key(|(thinnest, _)| Reverse(thinnest.clone()));
        for (_, route) in ranked {
            let mut legs = Vec::new();
            for (from, to) in steps(&route) {
                legs.extend(self.leg(from, to).await?);
            }
            if legs.len() + 1 == route.len() {
                return Ok(Quotation::along(route, legs));
            }
        }
        let doubt = Some(Doubt::NoMarket);
        Ok(Quotation { figure: None, doubt, route: Vec::new(), legs: Vec::new() })
    }

    /// Those of exactly so many legs in which every market had a trade.
    async fn routes(&self, asset: Node, quote: Node, legs: usize) -> Result<Vec<Vec<Node>>> {
        let mut routes = vec![vec![asset]];
        for leg in 1..=legs {
            let mut longer = Vec::new();
            for route in &routes {
                let Some(&from) = route.last() else { continue };
                let mut onward = BTreeSet::from([quote]);
                if leg < legs {
                    onward = self.links(from).await?;
                    if leg + 1 == legs {
                        onward.extend(self.links(quote).await?);
                    }
                    onward.retain(|it| !route.contains(it) && !self.overlap(*it, quote));
                }
                for to in onward {
                    if self.activity(from, to).await?.is_some() {
                        longer.push([route.as_slice(), &[to]].concat());
                    }
                }
            }
            routes = longer;
        }
        Ok(routes)
    }

    /// Where a route may go from here. Dollars and XLM have too many markets to try them all.
    async fn links(&self, node: Node) -> Result<BTreeSet<Node>> {
        let mut links: BTreeSet<_> = self.hubs().collect();
        if self.hub_rank(node).is_none() {
            for asset in self.assets(node) {
                links.extend(self.partners(asset).await?);
            }
        }
        Ok(links)
    }
}

fn steps(route: &[Node]) -> Vec<(Node, Node)> {
    route.iter().copied().zip(route.iter().copied().skip(1)).collect()
}
