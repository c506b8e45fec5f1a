pub(super) const SOURCE: crate::decoder::Source = source!(
    "blend_backstop", version 1, AllowList,
    "Blend's two backstops; `role` gives the version. A `claim` is in BLND in v1 and in LP tokens \
     in v2, and it restakes, so the deposits before it are not new money. v1's `gulp_emissions` \
     is v2's `distribute`."
);
