//! How Horizon and stellar-etl spell an account, an asset or a price among an operation's fields.

use std::fmt::Display;

use serde_json::{Map, json};
use stellar_xdr::{Asset, ClaimPredicate, ClaimableBalanceId, PoolId, Price};

use crate::{Address, ClassicAsset, Network, Party, Timestamp, decoder::value, table::Json};

/// One JSON object, being filled.
pub(super) struct Fields<'a> {
    object: Map<String, Json>,
    network: &'a Network,
}

impl<'a> Fields<'a> {
    pub(super) fn new(network: &'a Network) -> Self {
        Self { object: Map::new(), network }
    }

    pub(super) fn finish(self) -> Json {
        self.object.into()
    }

    pub(super) fn put(&mut self, name: impl Into<String>, value: impl Into<Json>) -> &mut Self {
        self.object.insert(name.into(), value.into());
        self
    }

    pub(super) fn put_some(&mut self, name: &str, value: Option<impl Into<Json>>) -> &mut Self {
        if let Some(value) = value {
            self.put(name, value);
        }
        self
    }

    /// Integers beyond 32 bits are text too.
    pub(super) fn text(&mut self, name: impl Into<String>, value: impl Display) -> &mut Self {
        self.put(name, value.to_string())
    }

    pub(super) fn account(&mut self, name: &str, party: impl Into<Party>) -> &mut Self {
        let Party { address, muxed } = party.into();
        if let Some(muxed) = muxed {
            self.text(format!("{name}_muxed"), muxed).text(format!("{name}_muxed_id"), muxed.id);
        }
        self.text(name, address)
    }

    /// `name` is `asset`, or ends with it.
    pub(super) fn asset(&mut self, name: &str, asset: &Asset) -> &mut Self {
        let kind = match asset {
            Asset::Native => "native",
            Asset::CreditAlphanum4(_) => "credit_alphanum4",
            Asset::CreditAlphanum12(_) => "credit_alphanum12",
        };
        let classic = ClassicAsset::from(asset.clone());
        if let Some((code, issuer)) = classic.to_string().split_once(':') {
            self.put(format!("{name}_code"), code).put(format!("{name}_issuer"), issuer);
        }
        let key = classic.contract_id(self.network);
        self.put(format!("{name}_type"), kind).text(format!("{name}_contract_id"), key)
    }

    pub(super) fn path(&mut self, assets: &[Asset]) -> &mut Self {
        let step = |asset| {
            let mut step = Self::new(self.network);
            step.asset("asset", asset);
            step.finish()
        };
        let path: Json = assets.iter().map(step).collect();
        self.put("path", path)
    }

    pub(super) fn price(&mut self, name: &str, price: &Price) -> &mut Self {
        self.put(name, rounded(price)).put(format!("{name}_r"), json!({"n": price.n, "d": price.d}))
    }

    pub(super) fn pool(&mut self, name: &str, id: &PoolId) -> &mut Self {
        self.put(name, hex::encode(id.0.0));
        self.text(format!("{name}_strkey"), Address::LiquidityPool(id.0.0))
    }

    pub(super) fn balance(&mut self, name: &str, id: &ClaimableBalanceId) -> &mut Self {
        let ClaimableBalanceId::ClaimableBalanceIdTypeV0(hash) = id;
        self.put(name, hex::encode(value::encode(id)));
        self.text(format!("{name}_strkey"), Address::ClaimableBalance(hash.0))
    }

    /// The value of each bit that is set, and its name. `names` start at the lowest bit.
    pub(super) fn flags(&mut self, name: &str, flags: u32, names: &[&str]) -> &mut Self {
        if flags == 0 {
            return self;
        }
        let bits = || (0..u32::BITS).filter(|bit| flags & (1 << bit) != 0);
        self.put(name, bits().map(|bit| 1_u32 << bit).collect::<Json>());
        let labels: Json = bits().map(|bit| names.get(bit as usize).copied()).collect();
        self.put(format!("{name}_s"), labels)
    }
}

/// To seven places, with halves rounded up. `None` for a price that the network refuses.
fn rounded(price: &Price) -> Option<String> {
    const ONE: u64 = 10_000_000;
    let numerator = u64::try_from(price.n).ok()?;
    let denominator = u64::try_from(price.d).ok()?;
    let units = (2 * numerator * ONE + denominator).checked_div(2 * denominator)?;
    Some(format!("{}.{:07}", units / ONE, units % ONE))
}

pub(super) fn predicate(it: &ClaimPredicate) -> Json {
    let all = |parts: &[ClaimPredicate]| parts.iter().map(predicate).collect::<Json>();
    match it {
        ClaimPredicate::Unconditional => json!({"unconditional": true}),
        ClaimPredicate::And(parts) => json!({"and": all(parts)}),
        ClaimPredicate::Or(parts) => json!({"or": all(parts)}),
        ClaimPredicate::Not(part) => json!({"not": part.as_deref().map(predicate)}),
        ClaimPredicate::BeforeAbsoluteTime(seconds) => {
            let time = seconds.checked_mul(1_000).and_then(Timestamp::checked_from_millis);
            json!({"abs_before": time, "abs_before_epoch": seconds.to_string()})
        }
        ClaimPredicate::BeforeRelativeTime(seconds) => json!({"rel_before": seconds.to_string()}),
    }
}
