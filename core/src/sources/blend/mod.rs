use stellar_xdr::{ContractDataEntry, ScVal};

use crate::{
    ContractId,
    decoder::{Child, Context, Decoder, Source, value},
    registry::{Member, Reason},
};

pub(super) const SOURCE: Source = Source {
    // The list is of June 2026, and this ledger closed just before that month.
    listed_through: Some(62_800_000),
    finds_all_children: true,
    decoder: || Box::new(Blend),
    ..source!(
        "blend", version 1, Factory,
        "Blend's lending pools. `role` gives a pool's version, which its factory fixes. Auction \
         maps are keyed by the underlying asset even where the amount is in bTokens or dTokens. A \
         flash loan opens debt without a `borrow`. Anyone may deploy a pool: the factory vouches \
         only for its code."
    )
};

struct Blend;

impl Decoder for Blend {
    /// A factory keeps `true` under `["Contracts", pool]` for each pool that it deployed.
    fn children(&self, of: ContractId, entry: &ContractDataEntry, context: &Context) -> Vec<Child> {
        let pool = || {
            let version = context.listed.get(&of)?.role.strip_prefix("factory_")?;
            let [tag, pool] = value::items(&entry.key) else { return None };
            let member = Member {
                contract: value::contract(pool)?,
                role: format!("pool_{version}"),
                tokens: Vec::new(),
                reason: Reason::Loaded,
                parent: Some(of),
            };
            let is_deployed = value::is_text(tag, "Contracts") && entry.val == ScVal::Bool(true);
            is_deployed.then_some(Child { member, reserves: None })
        };
        pool().into_iter().collect()
    }
}
