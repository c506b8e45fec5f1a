//! Every route under `/v1`.

mod accounts;
mod chain;
mod deployment;
mod exchanges;
mod lists;
mod movements;
mod starting_supply;
mod stream;
mod supply;

use super::route::Route;

pub(super) fn all() -> Vec<Route> {
    let lists = lists::all().into_iter().map(Route::from);
    let others = [movements::list().into(), supply::route(), stream::route()];
    lists
        .chain(others)
        .chain(accounts::routes())
        .chain(chain::routes())
        .chain(deployment::routes())
        .chain(exchanges::routes())
        .collect()
}
