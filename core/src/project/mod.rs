//! The one projector: it runs a source over lake rows, whether they come from memory or the lake.

mod annotate;
mod declaration;
mod describe;
mod history;
mod lookalike;
mod run;
mod search;
mod settings;
mod view;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

pub(crate) use self::declaration::{MAX_EVENTS, MAX_FIELDS};
use self::run::Lookalikes;
pub use self::{
    declaration::{Declaration, DeclarationError, DeclaredEvent},
    describe::{Description, ShapeDescription},
    lookalike::Lookalike,
    settings::{AddedContract, LoadedChildren, SourceSettings},
    view::{SqlType, View, ViewField},
};
pub use crate::decoder::{
    Admission, LedgerInput, Needs, Scope, TimeRule, TxHash, Watch, asset_key,
    shape::{CheckedAgainst, EXTRA, ShapeError},
};
use crate::{
    Address, ClassicAsset, ContractId, Hash, LedgerSeq, Limits, Network, ParseError, RangeSet,
    decoder::{
        Context, Decoder, Sink, Source,
        shape::{Shapes, Via},
    },
    registry::{self, Announced, ContractRow, Member, Reason},
    served::{Annotations, Place, ServedRow, ServedTable},
    table::Label,
};

/// One source, set up for a network and its settings. Cheap to clone.
#[derive(Clone)]
pub struct Projector {
    source: Source,
    context: Arc<Context>,
    decoder: Arc<dyn Decoder>,
    search_cache: Arc<search::SearchCache>,
    audited: Arc<BTreeSet<Hash>>,
    is_declared: bool,
    /// By factory, the checkpoint up to which its children are loaded.
    loaded_through: Arc<BTreeMap<ContractId, LedgerSeq>>,
}

/// Why a source cannot be set up.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SourceError {
    #[error("there is no source {name:?}; the built-in ones are {}", .built_in.join(", "))]
    Unknown { name: String, built_in: Vec<String> },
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

impl Projection {
    fn sink(&mut self) -> Sink<'_> {
        let undecoded = &mut self.annotations.undecoded;
        Sink { rows: &mut self.rows, assets: &mut self.assets, undecoded }
    }
}

impl Projector {
    pub(crate) fn new(
        name: &str,
        source: Source,
        shapes: Shapes,
        settings: &SourceSettings,
        network: &Network,
        limits: &Limits,
    ) -> Result<Self, SourceError> {
        let is_watching = source.admission == Admission::Watch;
        let roles = if is_watching { BTreeSet::new() } else { shapes.roles() };
        if let Some(added) = settings.members().find(|member| !roles.contains(&member.role)) {
            let Member { contract, role, .. } = added;
            let name = name.to_owned();
            let roles = roles.into_iter().collect();
            return Err(SourceError::Role { name, contract, role, roles });
        }
        let mut listed = source.shipped.on(network)?;
        for (contract, member) in &settings.loaded.members {
            listed.entry(*contract).or_insert(Member { reason: Reason::Loaded, ..member.clone() });
        }
        listed.extend(settings.members().map(|member| (member.contract, member)));
        let mut audited = source.shipped.audited()?;
        audited.extend(
            settings.declaration.iter().flat_map(|it| &it.audited).chain(&settings.audited),
        );
        let is_idle = is_watching && settings.watches_nothing();
        let context = Context {
            name: name.to_owned().into(),
            network: network.clone(),
            limits: *limits,
            needs: if is_idle { Needs::NOTHING } else { source.needs },
            shapes,
            listed,
            watch: settings.watch.clone(),
            accounts: settings.accounts.clone(),
        };
        Ok(Self {
            source,
            context: context.into(),
            decoder: (source.decoder)().into(),
            search_cache: Arc::default(),
            audited: audited.into(),
            is_declared: settings.declaration.is_some(),
            loaded_through: settings.loaded.complete_through.clone().into(),
        })
    }

    pub fn name(&self) -> &Label {
        &self.context.name
    }

    pub fn describe(&self) -> Description {
        let roots = self.context.listed.values().filter(|member| member.reason == Reason::Root);
        let mut roots: Vec<_> = roots.map(|root| (root.role.clone(), root.contract)).collect();
        roots.sort();
        Description {
            name: self.context.name.to_string(),
            summary: self.source.summary,
            version: self.version(),
            admission: self.source.admission,
            tables: self.source.tables,
            roles: self.context.shapes.roles(),
            roots,
            factory_history: self.factory_history(),
            records_strangers: self.records_strangers(),
            time_rule: self.time_rule(),
            audited: self.audited().clone(),
            shapes: self.context.shapes.0.iter().map(Into::into).collect(),
            views: self.views(),
        }
    }

    pub(crate) fn shapes(&self) -> &Shapes {
        &self.context.shapes
    }

    /// Whether it comes from the settings, where its user can change it.
    pub fn is_declared(&self) -> bool {
        self.is_declared
    }

    /// The typed views of the source's rows in `protocol_events`.
    pub fn views(&self) -> Vec<View> {
        View::all(&self.context.name, &self.context.shapes)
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
        self.context.needs
    }

    /// The assets that it keeps rows of, if it is a source that watches any.
    pub fn watch(&self) -> Option<&Watch> {
        (self.source.admission == Admission::Watch).then_some(&self.context.watch)
    }

    /// Whether it keeps a holder's rows, whatever their asset.
    pub fn watches_account(&self, holder: &Address) -> bool {
        self.context.accounts.contains(holder)
    }

    /// Whether the code or the settings name the contract.
    pub fn lists(&self, contract: &ContractId) -> bool {
        self.context.listed.contains_key(contract)
    }

    /// Whether it needs only the ledgers in which one of its contracts emits an event. That is not so
    /// of a source that reads calls, nor of a built-in one with a factory, which notes strangers.
    pub fn follows_emitters(&self) -> bool {
        let has_only_events = self.context.shapes.0.iter().all(|shape| shape.via == Via::Event);
        let is_listed = self.source.admission == Admission::AllowList;
        self.is_declared || (is_listed && has_only_events && self.factory_history().is_none())
    }

    /// Every contract that is listed or announced.
    pub fn contracts<'a>(&'a self, announced: &'a Announced) -> impl Iterator<Item = ContractId> {
        self.context.listed.keys().copied().chain(announced.within(crate::LedgerRange::ALL))
    }

    /// The tables that the source writes.
    pub fn tables(&self) -> &[ServedTable] {
        self.source.tables
    }

    /// Derives the rows of ascending ledgers, between which it would make nothing of any. It uses only those of `announced` that precede the
    /// first ledger, and finds the others itself, so the rows never depend on an earlier
    /// derivation of the same ledgers. Needs [`Limits::stack_bytes`] of stack.
    pub fn project(&self, ledgers: &[LedgerInput], announced: &Announced) -> Projection {
        let projection = run::project(self, ledgers, announced, Lookalikes::Ignored);
        self.annotate(ledgers, announced, projection)
    }

    /// As [`Self::project`], and also lists the emitters that are not admitted but whose events have
    /// the source's shapes.
    pub fn survey(&self, ledgers: &[LedgerInput], announced: &Announced) -> Projection {
        let projection = run::project(self, ledgers, announced, Lookalikes::Listed);
        self.annotate(ledgers, announced, projection)
    }

    /// A contract's row in `contracts`, if it belongs to the source.
    pub fn contract_row(
        &self,
        contract: &ContractId,
        announced: &Announced,
    ) -> Option<ContractRow> {
        let listed = self.context.listed.get(contract);
        let announced = announced.get(contract);
        let in_force = registry::in_force(listed, announced.map(|(_, member)| member))?;
        let member =
            Member { tokens: in_force.tokens.clone(), ..listed.unwrap_or(in_force).clone() };
        let since = if listed.is_some() { None } else { announced.map(|(ledger, _)| ledger) };
        Some(ContractRow::new(self.name().clone(), &member, since))
    }

    /// All the source's rows in `contracts`.
    pub fn contract_rows(&self, announced: &Announced) -> Vec<ContractRow> {
        let unlisted = announced.within(crate::LedgerRange::ALL);
        let unlisted = unlisted.filter(|contract| !self.context.listed.contains_key(contract));
        let contracts = self.context.listed.keys().copied().chain(unlisted);
        contracts.filter_map(|contract| self.contract_row(&contract, announced)).collect()
    }

    /// The ledgers whose rows can differ now that a contract's earliest announcement has changed.
    pub fn made_stale(&self, contract: &ContractId, old: &Announced, new: &Announced) -> RangeSet {
        registry::made_stale(
            self.context.listed.get(contract),
            old.get(contract),
            new.get(contract),
        )
    }
}
