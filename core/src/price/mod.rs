//! The arithmetic of a price: exact numbers, what the operator declares, and which trades count.
//! `docs/prices.md` states the method.

mod doubt;
mod estimate;
mod number;
mod settings;

pub use self::{
    doubt::Doubt,
    estimate::{Estimate, Fill, Floors, weighted_median},
    number::{Price, Units},
    settings::{Currency, Declarations, PriceSettings},
};
