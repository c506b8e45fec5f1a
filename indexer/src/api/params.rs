//! A route's parameters: what each may be, and a request's values held to that.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
    str::FromStr,
};

use ledgerproof_core::{
    Address, ClassicAsset, ContractId, Hash, Party, TypedAsset, price::Currency, project::asset_key,
};
use serde_json::{Value, json};

use super::{
    Settings,
    problem::{Problem, Result},
    snapshot::{Snapshot, Source},
};
use crate::ledgers::When;

/// Longer than any name, symbol or cursor that the API gives out.
const MAX_VALUE_CHARS: usize = 2_000;
/// In one filter. Their URL stays under the 8 KiB that proxies allow.
const MAX_ADDRESSES: usize = 100;
/// How much of an unknown name is quoted back.
const QUOTED_CHARS: usize = 64;

pub(super) const HASH_PATTERN: &str = "^[0-9a-fA-F]{64}$";
pub(super) const ADDRESS_PATTERN: &str = "^([GCL][A-Z2-7]{55}|B[A-Z2-7]{57})$";
const PARTY: &str = "([GCL][A-Z2-7]{55}|B[A-Z2-7]{57}|[MW][A-Z2-7]{68})";

#[derive(Clone)]
pub(super) struct Param {
    pub(super) name: &'static str,
    pub(super) about: &'static str,
    pub(super) accepts: Accepts,
    pub(super) required: bool,
}

#[derive(Clone)]
pub(super) enum Accepts {
    Ledger,
    /// A page's size.
    Limit,
    Time,
    Hash,
    Address,
    /// An address, muxed or not.
    Party,
    /// Separated by commas, and muxed or not.
    Addresses,
    Contract,
    /// Any spelling, which becomes the asset's key.
    Asset,
    /// Separated by commas.
    Assets,
    AssetOrCurrency,
    /// An asset, or else any text.
    AssetOrSymbol,
    Source,
    /// An event's kind.
    Kind,
    Role,
    OneOf(Vec<&'static str>),
    Text,
    /// Any number of texts, each under a name that starts as the parameter's does before its `*`.
    Family,
}

impl Accepts {
    pub(super) fn named(self, name: &'static str, about: &'static str) -> Param {
        Param { name, about, accepts: self, required: false }
    }

    /// The value as the tables spell it.
    fn check(
        &self,
        text: &str,
        snapshot: &Snapshot,
        settings: &Settings,
    ) -> std::result::Result<String, String> {
        let asset = || canonical_asset(text, snapshot);
        let number = || if text.starts_with('+') { None } else { text.parse::<u32>().ok() };
        let unless = |is_good: bool, why: String| if is_good { Ok(text.into()) } else { Err(why) };
        let is_long = !matches!(self, Self::Addresses | Self::Assets)
            && text.chars().count() > MAX_VALUE_CHARS;
        if text.is_empty() || text.contains('\0') || is_long {
            return Err(format!("expected 1 to {MAX_VALUE_CHARS} characters, none of them NUL"));
        }
        match self {
            Self::Ledger => unless(number().is_some(), "expected a ledger's number".into()),
            Self::Limit => {
                let max = settings.max_page_rows;
                let why = format!("expected a number from 1 to max-page-rows, which is {max}");
                unless(number().is_some_and(|rows| (1..=max).contains(&rows)), why)
            }
            Self::Time => text.parse::<When>().map(|_| text.into()),
            Self::Hash => canonicalize::<Hash>(text),
            Self::Address => canonicalize::<Address>(text),
            Self::Party => canonicalize::<Party>(text),
            Self::Addresses => distinct_addresses(text),
            Self::Contract => canonicalize::<ContractId>(text),
            Self::Asset => asset(),
            Self::Assets => several_assets(text, snapshot),
            Self::AssetOrCurrency if Currency::named(text).is_some() => Ok(text.into()),
            Self::AssetOrCurrency => asset().map_err(|why| {
                let names: Vec<_> = Currency::ALL.iter().map(|it| it.name()).collect();
                format!("{why}. The currencies are {}", names.join(", "))
            }),
            // To an oracle, `XLM` is a symbol of its own.
            Self::AssetOrSymbol if text == "XLM" => Ok(text.into()),
            Self::AssetOrSymbol => Ok(asset().unwrap_or_else(|_| text.into())),
            Self::Source => {
                let why = "no such source: /v1/sources lists them".into();
                unless(snapshot.sources.contains_key(text), why)
            }
            Self::OneOf(choices) => {
                unless(choices.contains(&text), format!("expected one of {}", choices.join(", ")))
            }
            Self::Kind | Self::Role | Self::Text | Self::Family => Ok(text.into()),
        }
    }

    pub(super) fn schema(&self, settings: &Settings) -> Value {
        let matching = |pattern: &str| json!({"type": "string", "pattern": pattern});
        let example = |text: &str| json!({"type": "string", "minLength": 1, "maxLength": MAX_VALUE_CHARS, "examples": [text]});
        match self {
            Self::Ledger => json!({"type": "integer", "minimum": 0, "maximum": u32::MAX}),
            Self::Limit => {
                json!({"type": "integer", "minimum": 1, "maximum": settings.max_page_rows})
            }
            Self::Time => example("2026-03-01T12:00:00Z"),
            Self::Hash => matching(HASH_PATTERN),
            Self::Address => matching(ADDRESS_PATTERN),
            Self::Party => matching(&format!("^{PARTY}$")),
            Self::Addresses => {
                matching(&format!("^{PARTY}(, ?{PARTY}){{0,{}}}$", MAX_ADDRESSES - 1))
            }
            Self::Contract => matching("^C[A-Z2-7]{55}$"),
            Self::Asset | Self::AssetOrSymbol => example("native"),
            Self::Assets => json!({"type": "string", "minLength": 1, "examples": ["XLM"]}),
            Self::AssetOrCurrency => example("USD"),
            Self::Source => example("soroswap"),
            Self::Kind => example("swap"),
            Self::Role => example("pool"),
            Self::OneOf(choices) => json!({"type": "string", "enum": choices}),
            Self::Text | Self::Family => {
                json!({"type": "string", "minLength": 1, "maxLength": MAX_VALUE_CHARS})
            }
        }
    }
}

fn canonicalize<T: FromStr<Err: Display> + Display>(
    text: &str,
) -> std::result::Result<String, String> {
    text.parse::<T>().map(|value| value.to_string()).map_err(|error| error.to_string())
}

fn canonical_asset(text: &str, snapshot: &Snapshot) -> std::result::Result<String, String> {
    let is_code = text.len() <= 12 && text.bytes().all(|byte| byte.is_ascii_alphanumeric());
    let hint = if text.contains(',') {
        "; it takes one, and /v1/price/batch and /v1/assets take several"
    } else if is_code {
        "; anyone can issue an asset under a code, so it needs its issuer"
    } else {
        ""
    };
    asset_key(text, &snapshot.network())
        .map(|key| key.to_string())
        .map_err(|why| format!("{why}{hint}"))
}

fn several_assets(text: &str, snapshot: &Snapshot) -> std::result::Result<String, String> {
    if text.split(',').count() > MAX_ADDRESSES {
        return Err(format!("expected at most {MAX_ADDRESSES} assets"));
    }
    let all = text.split(',').map(|one| canonical_asset(one.trim(), snapshot));
    Ok(all.collect::<std::result::Result<Vec<_>, _>>()?.join(","))
}

fn distinct_addresses(text: &str) -> std::result::Result<String, String> {
    if text.split(',').count() > MAX_ADDRESSES {
        return Err(format!("expected at most {MAX_ADDRESSES} addresses"));
    }
    let all = text.split(',').map(|one| canonicalize::<Party>(one.trim()));
    Ok(Vec::from_iter(all.collect::<std::result::Result<BTreeSet<_>, _>>()?).join(","))
}

impl Param {
    pub(super) fn required(self) -> Self {
        Self { required: true, ..self }
    }

    /// What the names of a family start with.
    pub(super) fn prefix(&self) -> Option<&'static str> {
        self.name.strip_suffix('*').filter(|_| matches!(self.accepts, Accepts::Family))
    }

    fn is_called(&self, name: &str) -> bool {
        self.prefix().map_or(self.name == name, |prefix| name.starts_with(prefix))
    }
}

/// One request's parameters, from its path and its query.
#[derive(Clone)]
pub(super) struct Params {
    values: BTreeMap<&'static str, String>,
    as_typed: Vec<(String, String)>,
}

impl Params {
    pub(super) fn check(
        declared: &[Param],
        given: Vec<(String, String)>,
        snapshot: &Snapshot,
        settings: &Settings,
    ) -> Result<Self> {
        let mut values = BTreeMap::new();
        let mut names = BTreeSet::new();
        for (name, text) in &given {
            let param = declared.iter().find(|param| param.is_called(name));
            let param = param.ok_or_else(|| unknown(name, declared))?;
            let value = param.accepts.check(text, snapshot, settings);
            let value = value.map_err(|why| Problem::parameter(name, why))?;
            if !names.insert(name) {
                return Err(Problem::parameter(name, "it is given twice"));
            }
            values.insert(param.name, value);
        }
        let params = Self { values, as_typed: given };
        for param in declared {
            match params.text(param.name) {
                Some(text) => params.check_against_sources(param, text, snapshot)?,
                None if param.required => {
                    return Err(Problem::parameter(param.name, "it is required"));
                }
                None => {}
            }
        }
        Ok(params)
    }

    /// A name that no source has would give an empty list, which looks like an answer.
    fn check_against_sources(&self, param: &Param, text: &str, snapshot: &Snapshot) -> Result<()> {
        let has = match param.accepts {
            Accepts::Kind => Source::has_kind,
            Accepts::Role => Source::has_role,
            _ => return Ok(()),
        };
        let named = self.text("source");
        let mut asked = snapshot.sources.iter().filter(|it| named.is_none_or(|name| name == it.0));
        if asked.any(|(_, source)| has(source, text)) {
            return Ok(());
        }
        let whose =
            named.map_or("no source has such a".to_owned(), |it| format!("{it} has no such"));
        Err(Problem::parameter(
            param.name,
            format!("{whose} {}: /v1/sources lists them", param.name),
        ))
    }

    pub(super) fn text(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str)
    }

    /// Each name and value of a [family](Accepts::Family).
    pub(super) fn family(&self, prefix: &str) -> impl Iterator<Item = (&str, &str)> {
        let all = self.as_typed.iter().map(|(name, text)| (name.as_str(), text.as_str()));
        all.filter(move |(name, _)| name.starts_with(prefix))
    }

    /// Those of a parameter's assets that the client gave by their classic names.
    pub(super) fn classic(&self, name: &str) -> Vec<ClassicAsset> {
        let typed = self.as_typed.iter().filter(|(given, _)| given == name);
        let assets = typed.flat_map(|(_, text)| text.split(','));
        assets.filter_map(|it| it.trim().parse::<TypedAsset>().ok()?.into_classic()).collect()
    }

    pub(super) fn get<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>> {
        self.text(name).map(str::parse).transpose().map_err(|why| Problem::parameter(name, why))
    }

    /// The values of a parameter that separates them by commas.
    pub(super) fn each<T: FromStr<Err: Display>, C: FromIterator<T>>(
        &self,
        name: &str,
    ) -> Result<C> {
        let values = self.text(name).into_iter().flat_map(|text| text.split(','));
        values.map(|one| one.parse().map_err(|why| Problem::parameter(name, why))).collect()
    }

    pub(super) fn require<T: FromStr<Err: Display>>(&self, name: &str) -> Result<T> {
        self.get(name)?.ok_or_else(|| Problem::parameter(name, "it is required"))
    }
}

fn unknown(name: &str, declared: &[Param]) -> Problem {
    let names: Vec<_> = declared.iter().map(|param| param.name).collect();
    let takes = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
    let name: String = name.chars().take(QUOTED_CHARS).collect();
    Problem::parameter(&name, format!("no such parameter; this route takes {takes}"))
}
