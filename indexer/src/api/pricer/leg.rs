//! One market's price.

use std::{collections::BTreeMap, sync::Arc};

use ledgerproof_core::{
    LedgerRange, Timestamp,
    price::{Doubt, Estimate, Floors, Price, Units},
};

use super::{
    DAY, Node, Pricer, WINDOWS, Worth,
    books::{Activity, Book},
    fills::Window,
};
use crate::api::problem::Result;

/// A few quiet minutes are cheap to fill with trades, so a price is also held to longer windows:
/// their minutes, and the percentage by which most of their trades may differ from it.
const HELD_TO: [(u32, u32); 2] = [(60, 10), (DAY, 25)];

/// Its quote is the side that it is valued by.
pub(in crate::api) struct Leg {
    pub(in crate::api) sides: [Node; 2],
    pub(in crate::api) price: Price,
    pub(in crate::api) doubt: Option<Doubt>,
    pub(in crate::api) since: Timestamp,
    /// All that may have closed in its window. `None` if only exchanges have this market.
    pub(in crate::api) ledgers: Option<LedgerRange>,
    /// The kept trades, by venue and an exchange's pair.
    pub(in crate::api) venues: BTreeMap<(String, Option<String>), Traded>,
    pub(in crate::api) dropped: usize,
    /// Of the kept trades.
    pub(in crate::api) dollars: Option<Units>,
    /// Of all trades in the 24 hours.
    pub(super) day_dollars: Option<Units>,
}

#[derive(Default)]
pub(in crate::api) struct Traded {
    pub(in crate::api) trades: usize,
    pub(in crate::api) volumes: [Units; 2],
    pub(in crate::api) ledgers: Option<LedgerRange>,
    pub(in crate::api) has_unproven: bool,
}

impl Pricer<'_> {
    /// The market of two sides, valued by the one that is nearer to dollars. `None` without trades.
    pub(super) async fn leg(&self, one: Node, other: Node) -> Result<Option<Arc<Leg>>> {
        if self.activity(one, other).await?.is_none() {
            return Ok(None);
        }
        let (sides, worth) = self.orient(one, other).await?;
        self.measure(sides, worth.as_ref()).await
    }

    /// As [`Self::leg`], but reads no trades where the candles show that it cannot be firm.
    pub(super) async fn firm_leg(&self, one: Node, other: Node) -> Result<Option<Arc<Leg>>> {
        if !self.activity(one, other).await?.is_some_and(|it| it.is_steady) {
            return Ok(None);
        }
        match self.orient(one, other).await? {
            (sides, Some(worth)) => self.measure_if_firm(sides, &worth).await,
            (_, None) => Ok(None),
        }
    }

    pub(super) async fn measure_if_firm(
        &self,
        sides: [Node; 2],
        worth: &Worth,
    ) -> Result<Option<Arc<Leg>>> {
        let floor = Units::whole(self.call.api.settings.prices.min_window_usd);
        let may_be_firm = self.activity(sides[0], sides[1]).await?.is_some_and(|it| {
            it.is_steady && worth.dollars.convert(it.volume(sides[1], DAY)) >= floor
        });
        let leg = if may_be_firm { self.measure(sides, Some(worth)).await? } else { None };
        Ok(leg.filter(|it| it.doubt.is_none()))
    }

    /// `worth` is the quote's. Within a moment, a side has only one.
    pub(super) async fn measure(
        &self,
        sides: [Node; 2],
        worth: Option<&Worth>,
    ) -> Result<Option<Arc<Leg>>> {
        self.moment.legs.get((sides, worth.is_some()), Box::pin(self.read_leg(sides, worth))).await
    }

    async fn read_leg(&self, sides: [Node; 2], worth: Option<&Worth>) -> Result<Option<Arc<Leg>>> {
        let Some(activity) = self.activity(sides[0], sides[1]).await? else { return Ok(None) };
        let settings = &self.call.api.settings.prices;
        let dollars =
            |minutes| worth.map(|it| it.dollars.convert(activity.volume(sides[1], minutes)));
        let floors = worth.map(|it| Floors {
            per_dollar: it.dollars.inverse(),
            window_dollars: settings.min_window_usd,
            end: self.end(),
        });
        let books = self.books(sides).await?;

        let enough = Some(Units::whole(settings.min_window_usd));
        let mut found = None;
        for minutes in WINDOWS {
            if minutes < DAY && dollars(minutes) < enough {
                continue;
            }
            let window = self.window(&books, minutes).await?;
            let Some(mut estimate) = Estimate::of(&window.fills, floors.as_ref()) else { continue };
            // So many large trades that a whole market may lie unread below them.
            if let Some(floors) = &floors
                && window.unread.is_positive()
                && window.unread >= floors.dollars(floors.window_dollars)
            {
                estimate.doubt = estimate.doubt.or(Some(Doubt::Disputed));
            }
            let needs_more = matches!(estimate.doubt, Some(Doubt::ThinWindow | Doubt::OneParty));
            found = Some((minutes, window, estimate));
            if !needs_more {
                break;
            }
        }
        let Some((minutes, window, mut estimate)) = found else { return Ok(None) };
        if let Some(floors) = floors.as_ref().filter(|_| estimate.doubt.is_none()) {
            let price = &estimate.price;
            for (longer, percent) in HELD_TO.into_iter().filter(|it| it.0 > minutes) {
                if !averages_near(&activity, sides, longer, price, percent)
                    && floors.outweigh(&self.window(&books, longer).await?.fills, price, percent)
                {
                    estimate.doubt = Some(Doubt::Moved);
                    break;
                }
            }
        }

        let is_small = dollars(DAY).is_some_and(|it| it < Units::whole(settings.min_market_usd));
        let doubt = if !activity.is_steady || is_small {
            Some(Doubt::ThinMarket)
        } else {
            estimate.doubt.or(worth.is_none_or(|it| !it.is_firm).then_some(Doubt::Unvalued))
        };
        let venues = by_venue(&window, &estimate.kept);
        let quote_volume: Units = venues.values().map(|it| &it.volumes[1]).sum();
        let is_on_chain = books.iter().any(|book| matches!(book, Book::Chain(_)));
        Ok(Some(Arc::new(Leg {
            sides,
            price: estimate.price,
            doubt,
            since: self.moment.start(minutes),
            ledgers: if is_on_chain { self.moment.span(minutes).searched() } else { None },
            venues,
            dropped: window.fills.len() - estimate.kept.len(),
            dollars: worth.map(|it| it.dollars.convert(&quote_volume)),
            day_dollars: dollars(DAY),
        })))
    }
}

/// Spares reading a long window: to bring its average near a false price, one must outtrade it.
fn averages_near(
    activity: &Activity,
    sides: [Node; 2],
    minutes: u32,
    price: &Price,
    percent: u32,
) -> bool {
    let [base, quote] = sides.map(|side| activity.volume(side, minutes));
    Price::of(quote, base).is_some_and(|average| average.is_within(percent, price))
}

fn by_venue(window: &Window, kept: &[usize]) -> BTreeMap<(String, Option<String>), Traded> {
    let mut venues = BTreeMap::<_, Traded>::new();
    for (fill, place) in
        kept.iter().filter_map(|at| window.fills.get(*at).zip(window.places.get(*at)))
    {
        let traded = venues.entry((place.venue.clone(), place.pair.clone())).or_default();
        traded.trades += 1;
        traded.volumes[0] += &fill.base;
        traded.volumes[1] += &fill.quote;
        let own = place.ledger.map(LedgerRange::single);
        traded.ledgers = traded.ledgers.into_iter().chain(own).reduce(LedgerRange::hull);
        traded.has_unproven |= !place.is_proven;
    }
    venues
}
