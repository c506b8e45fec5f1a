//! Reads the quorum of a `stellar-core.cfg`, by stellar-core's own rules.
//!
//! The file holds a node's seed and a database's password, and a slip can put them anywhere. So no
//! error repeats any of its text: each says where to look instead.

use std::collections::{BTreeMap, BTreeSet};

use ed25519_dalek::SigningKey;
use stellar_strkey::ed25519::PrivateKey;
use stellar_xdr::{NodeId, PublicKey};
use toml::{Table, Value};

use super::{Quorum, Validators};
use crate::Network;

const DEFAULT_THRESHOLD_PERCENT: i64 = 67;
/// How many levels of sets stellar-core allows below `[QUORUM_SET]`.
const MAX_NESTING: usize = 4;

/// Why a `stellar-core.cfg` gives no quorum.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(String);

type Result<T> = std::result::Result<T, ConfigError>;

fn invalid(why: impl Into<String>) -> ConfigError {
    ConfigError(why.into())
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Quality {
    Low,
    Medium,
    High,
    Critical,
}

impl Validators {
    /// As in stellar-core, a `[QUORUM_SET]` overrides the set that `[[VALIDATORS]]` would give.
    pub fn from_config(name: &str, text: &str) -> Result<Self> {
        let config: Table = text.parse().map_err(|error| not_toml(text, &error))?;
        let quorum = match config.get("QUORUM_SET") {
            Some(set) => explicit_set(set, &names(&config), 0)?,
            None => generated_set(&config)?,
        };
        let keys = quorum.all_keys();
        if keys.iter().collect::<BTreeSet<_>>().len() < keys.len() {
            return Err(invalid("a key is in the quorum set twice, so its vote would count twice"));
        }
        let passphrase = config.get("NETWORK_PASSPHRASE").map(|value| {
            let text = value.as_str().filter(|text| !text.is_empty());
            text.ok_or_else(|| invalid("NETWORK_PASSPHRASE is empty, or is not in quotes"))
        });
        let network = passphrase.transpose()?.map(Network::from_passphrase);
        Ok(Self { name: name.to_owned(), network, quorum })
    }
}

fn not_toml(text: &str, error: &toml::de::Error) -> ConfigError {
    let before = error.span().map_or(0, |span| span.start);
    let line = text.bytes().take(before).filter(|byte| *byte == b'\n').count() + 1;
    invalid(format!("it is not a stellar-core.cfg: line {line} is not valid TOML"))
}

/// The set that stellar-core makes: a majority within each organisation, and the organisations of
/// one quality together, with all of lower quality as one more member.
fn generated_set(config: &Table) -> Result<Quorum> {
    let mut tiers: BTreeMap<Quality, Vec<Quorum>> = BTreeMap::new();
    for (quality, keys) in organisations(config)?.into_values() {
        tiers.entry(quality).or_default().push(Quorum::majority(keys));
    }
    let mut lower = None;
    for (quality, mut members) in tiers {
        members.extend(lower);
        let mut tier = Quorum::byzantine(members);
        if quality == Quality::Critical {
            tier.threshold = tier.inner.len();
        }
        lower = Some(tier);
    }
    lower.ok_or_else(|| invalid("it has neither [[VALIDATORS]] nor a [QUORUM_SET]"))
}

/// By home domain.
fn organisations(config: &Table) -> Result<BTreeMap<&str, (Quality, Vec<NodeId>)>> {
    let mut qualities = BTreeMap::new();
    for entry in Entry::all(config, "HOME_DOMAINS")? {
        if qualities.insert(entry.text("HOME_DOMAIN")?, entry.quality()?).is_some() {
            return Err(entry.invalid("repeats a HOME_DOMAIN"));
        }
    }
    let mut organisations = BTreeMap::new();
    for entry in Entry::all(config, "VALIDATORS")? {
        let domain = entry.text("HOME_DOMAIN")?;
        let quality = match qualities.get(domain) {
            Some(quality) if !entry.fields.contains_key("QUALITY") => *quality,
            _ => entry.quality()?,
        };
        let key = public_key(entry.text("PUBLIC_KEY")?)
            .ok_or_else(|| entry.invalid("has a PUBLIC_KEY that is not a G… key"))?;
        let (shared, keys) = organisations.entry(domain).or_insert((quality, Vec::new()));
        if quality != *qualities.get(domain).unwrap_or(&*shared) {
            return Err(entry.invalid("has another QUALITY than its home domain"));
        }
        keys.push(key);
    }
    // A validator's own file does not list it, and stellar-core adds it to its organisation.
    if config.get("NODE_IS_VALIDATOR") == Some(&Value::Boolean(true)) && !organisations.is_empty() {
        let key = own_key(config).ok_or_else(|| {
            invalid(
                "NODE_IS_VALIDATOR is true, but NODE_SEED is not an S… seed. In a copy without \
                 the seed, remove that setting and list the node under [[VALIDATORS]]",
            )
        })?;
        let domain = config.get("NODE_HOME_DOMAIN").and_then(Value::as_str);
        let (domain, quality) = (domain.and_then(|it| qualities.get_key_value(it)))
            .ok_or_else(|| invalid("NODE_HOME_DOMAIN is not among the [[HOME_DOMAINS]]"))?;
        if !organisations.values().any(|(_, keys)| keys.contains(&key)) {
            organisations.entry(*domain).or_insert((*quality, Vec::new())).1.push(key);
        }
    }
    Ok(organisations)
}

/// One table of `[[VALIDATORS]]` or `[[HOME_DOMAINS]]`.
struct Entry<'a> {
    list: &'static str,
    number: usize,
    fields: &'a Table,
}

impl<'a> Entry<'a> {
    fn all(config: &'a Table, list: &'static str) -> Result<Vec<Self>> {
        let Some(value) = config.get(list) else { return Ok(Vec::new()) };
        let entry = |(value, number): (&'a Value, usize)| {
            value.as_table().map(|fields| Self { list, number, fields })
        };
        let entries = value.as_array().and_then(|all| all.iter().zip(1..).map(entry).collect());
        entries.ok_or_else(|| invalid(format!("each of {list} must begin with [[{list}]]")))
    }

    fn invalid(&self, why: &str) -> ConfigError {
        invalid(format!("entry {} of [[{}]] {why}", self.number, self.list))
    }

    fn text(&self, field: &str) -> Result<&'a str> {
        let text = self.fields.get(field).and_then(Value::as_str);
        text.map(str::trim).ok_or_else(|| self.invalid(&format!("has no {field}")))
    }

    fn quality(&self) -> Result<Quality> {
        match self.text("QUALITY")?.to_ascii_uppercase().as_str() {
            "LOW" => Ok(Quality::Low),
            "MEDIUM" => Ok(Quality::Medium),
            "HIGH" => Ok(Quality::High),
            "CRITICAL" => Ok(Quality::Critical),
            _ => Err(self.invalid("has a QUALITY other than LOW, MEDIUM, HIGH or CRITICAL")),
        }
    }
}

/// What each `$name` may stand for.
type Names<'a> = BTreeMap<&'a str, BTreeSet<NodeId>>;

fn names(config: &Table) -> Names<'_> {
    let mut pairs = Vec::new();
    let mut lists: Vec<_> =
        ["NODE_NAMES", "PREFERRED_PEER_KEYS"].iter().filter_map(|it| config.get(*it)).collect();
    let mut sets: Vec<_> = config.get("QUORUM_SET").into_iter().collect();
    while let Some(set) = sets.pop() {
        lists.extend(set.get("VALIDATORS"));
        sets.extend(set.as_table().into_iter().flat_map(Table::values));
    }
    for text in lists.into_iter().filter_map(Value::as_array).flatten().filter_map(Value::as_str) {
        pairs.push((name_in(text), public_key(text)));
    }
    for entry in Entry::all(config, "VALIDATORS").unwrap_or_default() {
        pairs.push((entry.text("NAME").ok(), entry.text("PUBLIC_KEY").ok().and_then(public_key)));
    }
    let seed = config.get("NODE_SEED").and_then(Value::as_str);
    pairs.push((seed.and_then(name_in).or(Some("self")), own_key(config)));

    let mut names = Names::new();
    for (name, key) in pairs.into_iter().filter_map(|(name, key)| name.zip(key)) {
        names.entry(name).or_default().insert(key);
    }
    names
}

fn explicit_set(set: &Value, names: &Names, depth: usize) -> Result<Quorum> {
    let place = if depth == 0 { "[QUORUM_SET]" } else { "a set within [QUORUM_SET]" };
    let refuse = |why: &str| invalid(format!("{place} {why}"));
    let fields = set.as_table().ok_or_else(|| refuse("is not a table"))?;
    if depth > MAX_NESTING {
        return Err(refuse("is nested more than four deep"));
    }
    let mut percent = DEFAULT_THRESHOLD_PERCENT;
    let mut quorum = Quorum { threshold: 0, keys: Vec::new(), inner: Vec::new() };
    for (field, value) in fields {
        match (field.as_str(), value) {
            ("THRESHOLD_PERCENT", Value::Integer(given @ 1..=100)) => percent = *given,
            ("THRESHOLD_PERCENT", _) => {
                return Err(refuse(
                    "has a THRESHOLD_PERCENT other than a whole number of 1 to 100",
                ));
            }
            ("VALIDATORS", Value::Array(members)) => {
                for (member, number) in members.iter().zip(1_usize..) {
                    let key = resolve(member.as_str().unwrap_or_default(), names);
                    quorum.keys.push(key.map_err(|why| {
                        refuse(&format!("has, as number {number} of its VALIDATORS, {why}"))
                    })?);
                }
            }
            (_, Value::Table(_)) => quorum.inner.push(explicit_set(value, names, depth + 1)?),
            _ => {
                return Err(refuse(
                    "has a setting other than THRESHOLD_PERCENT and a list of VALIDATORS. Settings \
                     of the node go above the first [table]",
                ));
            }
        }
    }
    let members = quorum.keys.len() + quorum.inner.len();
    if members == 0 {
        return Err(refuse("has no members"));
    }
    quorum.threshold = (members * usize::try_from(percent).unwrap_or(100)).div_ceil(100);
    Ok(quorum)
}

/// A member is a key, which a name may follow, or else `$name`.
fn resolve(member: &str, names: &Names) -> std::result::Result<NodeId, &'static str> {
    let Some(name) = member.trim().strip_prefix('$') else {
        return public_key(member).ok_or("neither a G… key nor a $name");
    };
    let mut keys = names.get(name).into_iter().flatten();
    match (keys.next(), keys.next()) {
        (Some(key), None) => Ok(key.clone()),
        (Some(_), Some(_)) => Err("a $name that the file gives to several keys"),
        (None, _) => Err("a $name that the file gives to no key"),
    }
}

fn name_in(text: &str) -> Option<&str> {
    text.split_whitespace().nth(1)
}

fn public_key(text: &str) -> Option<NodeId> {
    text.split_whitespace().next()?.parse().ok()
}

/// The public half of `NODE_SEED`.
fn own_key(config: &Table) -> Option<NodeId> {
    let seed = config.get("NODE_SEED")?.as_str()?.split_whitespace().next()?;
    let key = SigningKey::from_bytes(&PrivateKey::from_string(seed).ok()?.0).verifying_key();
    Some(NodeId(PublicKey::PublicKeyTypeEd25519(key.to_bytes().into())))
}
