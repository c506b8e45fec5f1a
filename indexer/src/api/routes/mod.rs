//! Every route under `/v1`.

mod accounts;
mod assets;
mod candles;
mod chain;
mod deployment;
mod exchanges;
mod holders;
mod lists;
pub(super) mod markets;
mod movements;
mod pools;
pub(super) mod price;
mod starting_supply;
mod stream;
mod supply;
mod transaction_movements;
pub(super) mod views;

use super::route::Route;

pub(super) fn all() -> Vec<Route> {
    let lists = lists::all().into_iter().map(Route::from);
    let others = [views::route(), movements::list().into(), supply::route(), stream::route()];
    lists
        .chain(others)
        .chain([candles::route(), markets::route(), pools::route()])
        .chain(price::routes())
        .chain(assets::routes())
        .chain(accounts::routes())
        .chain(chain::routes())
        .chain([transaction_movements::route(), holders::route()])
        .chain(deployment::routes())
        .chain(exchanges::routes())
        .collect()
}
