//! The one projector: it runs a source over lake rows, whether they come from memory or the lake.

mod annotate;
mod decoder;
mod event;
mod history;
mod input;
mod lookalike;
mod operation;
mod run;
mod search;
mod settings;
mod watch;
mod whole_ledger;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use self::run::Strangers;
pub(crate) use self::{
    decoder::{Decoder, Output, Unknown},
    event::Event,
    operation::Operation,
    whole_ledger::WholeLedger,
};
pub use self::{
    input::{LedgerInput, Needs, Scope, TxHash},
    lookalike::Lookalike,
    settings::{AddedContract, SourceSettings},
    watch::{Watch, asset_key},
};
use crate::{
    ClassicAsset, ContractId, Hash, LedgerSeq, Limits, Network, ParseError, RangeSet,
    registry::{self, Announced, ContractRow, Listed, Member, Reason},
    served::{Annotations, Place, ServedRow, ServedTable},
    sources::{
        self, DeclarationError, Description, Gate, ShapeError, Source, TimeRule, View,
        shape::Shapes,
    },
    table::Label,
};

/// One source, set up for a network and its settings. Cheap to clone.
#[derive(Clone)]
pub struct Projector {
    name: Label,
    source: Source,
    shapes: Arc<Shapes>,
    decoder: Arc<dyn Decoder>,
    search_cache: Arc<search::SearchCache>,
    listed: Arc<Listed>,
    watch: Arc<Watch>,
    audited: Arc<BTreeSet<Hash>>,
    network: Network,
    limits: Limits,
}

/// Why a source cannot be set up.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SourceError {
    #[error("there is no source {0:?}; the built-in ones are {names}", names = sources::names().join(", "))]
    Unknown(String),
    #[error("a source's contract list is damaged: {0}")]
    Shipped(#[from] ParseError),
    #[error("a source's shapes are damaged: {0}")]
    Shapes(#[from] ShapeError),
    #[error(transparent)]
    Declaration(#[from] DeclarationError),
    #[error("{name} has no role {role:?} for {contract}; its roles are [{}]", .roles.join(", "))]
    Role { name: String, contract: ContractId, role: String, roles: Vec<String> },
}

/// What a source made of some ledgers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Projection {
    /// In chain order.
    pub rows: Vec<ServedRow>,
    /// The classic assets that the rows name, by key.
    pub assets: BTreeMap<ContractId, ClassicAsset>,
    pub unrecognised: Vec<Unrecognised>,
    pub annotations: Annotations,
    /// Filled only by [`Projector::survey`].
    pub lookalikes: BTreeMap<ContractId, Lookalike>,
}

/// An admitted contract's event or call that its source does not understand.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unrecognised {
    pub ledger: LedgerSeq,
    pub place: Place,
    pub contract: Option<ContractId>,
    pub why: String,
}

impl Projector {
    pub fn new(
        name: &str,
        settings: &SourceSettings,
        network: &Network,
        limits: &Limits,
    ) -> Result<Self, SourceError> {
        let (source, shapes) = if let Some(declared) = &settings.declaration {
            (declared.source(), declared.shapes(name)?)
        } else {
            let source = sources::named(name).ok_or_else(|| SourceError::Unknown(name.into()))?;
            (source, Shapes::from_table(source.events)?)
        };
        let mut roles = shapes.roles();
        roles.retain(|_| source.gate != Gate::Watch);
        if let Some(added) = settings.members().find(|member| !roles.contains(&member.role)) {
            let Member { contract, role, .. } = added;
            let (name, roles) = (name.to_owned(), roles.into_iter().collect());
            return Err(SourceError::Role { name, contract, role, roles });
        }
        let mut listed = source.shipped.on(network)?;
        listed.extend(settings.members().map(|member| (member.contract, member)));
        let mut audited = source.shipped.audited()?;
        audited.extend(
            settings.declaration.iter().flat_map(|it| &it.audited).chain(&settings.audited),
        );
        Ok(Self {
            name: name.to_owned().into(),
            source,
            shapes: shapes.into(),
            decoder: (source.decoder)().into(),
            search_cache: Arc::default(),
            listed: listed.into(),
            watch: settings.watch.clone().into(),
            audited: audited.into(),
            network: network.clone(),
            limits: *limits,
        })
    }

    pub fn name(&self) -> &Label {
        &self.name
    }

    pub fn describe(&self) -> Description {
        let roots = self.listed.values().filter(|member| member.reason == Reason::Root);
        let mut roots: Vec<_> = roots.map(|root| (root.role.clone(), root.contract)).collect();
        roots.sort();
        Description {
            name: self.name.to_string(),
            summary: self.source.summary,
            version: self.version(),
            gate: self.source.gate,
            tables: self.source.tables,
            roles: self.shapes.roles(),
            roots,
            factory_history: self.factory_history(),
            records_strangers: self.records_strangers(),
            time_rule: self.time_rule(),
            audited: self.audited().clone(),
            shapes: self.shapes.0.iter().map(Into::into).collect(),
            views: self.views(),
        }
    }

    /// The typed views of the source's rows in `protocol_events`.
    pub fn views(&self) -> Vec<View> {
        View::all(&self.name, &self.shapes)
    }

    /// The rule that `published_at` obeys, if the source is an oracle.
    pub fn time_rule(&self) -> Option<TimeRule> {
        self.source.time_rule
    }

    /// The hashes of the code that the source's contracts may run. Empty if it needs no audit.
    pub fn audited(&self) -> &BTreeSet<Hash> {
        &self.audited
    }

    /// Raised whenever the source gives other rows for the same ledgers.
    pub fn version(&self) -> u32 {
        self.source.version
    }

    pub fn needs(&self) -> Needs {
        let is_idle = self.source.gate == Gate::Watch && *self.watch == Watch::None;
        if is_idle { Needs::NOTHING } else { self.source.needs }
    }

    /// The assets that it keeps rows of, if it is a source that watches any.
    pub fn watch(&self) -> Option<&Watch> {
        (self.source.gate == Gate::Watch).then_some(&*self.watch)
    }

    /// Whether the code or the settings name the contract.
    pub fn lists(&self, contract: &ContractId) -> bool {
        self.listed.contains_key(contract)
    }

    /// The tables that the source writes.
    pub fn tables(&self) -> &[ServedTable] {
        self.source.tables
    }

    /// Derives the rows of consecutive ledgers. Of `announced`, only what lies before the first
    /// of them counts: the rest is learned on the way, so the rows never depend on an earlier
    /// derivation of the same ledgers. Needs [`Limits::stack_bytes`] of stack.
    pub fn project(&self, ledgers: &[LedgerInput], announced: &Announced) -> Projection {
        let projection = run::project(self, ledgers, announced, Strangers::Ignored);
        self.annotate(ledgers, announced, projection)
    }

    /// As [`Self::project`], and also lists the strangers whose events have the source's shapes.
    pub fn survey(&self, ledgers: &[LedgerInput], announced: &Announced) -> Projection {
        let projection = run::project(self, ledgers, announced, Strangers::Listed);
        self.annotate(ledgers, announced, projection)
    }

    /// A contract's row in `contracts`, if it belongs to the source.
    pub fn contract_row(
        &self,
        contract: &ContractId,
        announced: &Announced,
    ) -> Option<ContractRow> {
        let (listed, announced) = (self.listed.get(contract), announced.get(contract));
        let in_force = registry::in_force(listed, announced.map(|(_, member)| member))?;
        let member =
            Member { tokens: in_force.tokens.clone(), ..listed.unwrap_or(in_force).clone() };
        let since = announced.filter(|_| listed.is_none()).map(|(ledger, _)| ledger);
        Some(ContractRow::new(self.name().clone(), &member, since))
    }

    /// All the source's rows in `contracts`.
    pub fn contract_rows(&self, announced: &Announced) -> Vec<ContractRow> {
        let unlisted = announced.within(crate::LedgerRange::ALL);
        let unlisted = unlisted.filter(|contract| !self.listed.contains_key(contract));
        let contracts = self.listed.keys().copied().chain(unlisted);
        contracts.filter_map(|contract| self.contract_row(&contract, announced)).collect()
    }

    /// The ledgers whose rows can differ now that a contract's earliest announcement has changed.
    pub fn made_stale(&self, contract: &ContractId, old: &Announced, new: &Announced) -> RangeSet {
        registry::made_stale(self.listed.get(contract), old.get(contract), new.get(contract))
    }
}
