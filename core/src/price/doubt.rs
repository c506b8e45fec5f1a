use crate::table::labels;

labels! {
    /// Why a figure is not a firm price.
    Doubt {
        NoMarket = "no_market",
        UnknownDecimals = "unknown_decimals",
        NeedsPeg = "needs_peg",
        Unvalued = "unvalued",
        ThinMarket = "thin_market",
        ThinWindow = "thin_window",
        OneParty = "one_party",
        Disputed = "disputed",
        Moved = "moved",
        NoRecentTrade = "no_recent_trade",
        Incomplete = "incomplete",
    }
}

impl Doubt {
    pub fn explanation(self) -> &'static str {
        match self {
            Self::NoMarket => "no route of up to three markets had a trade in these 24 hours",
            Self::UnknownDecimals => "a token's decimals are not known: give them under [tokens]",
            Self::NeedsPeg => {
                "no market is in this currency; the figure takes stablecoins for it, as `peg` does"
            }
            Self::Unvalued => "neither side of a market has a firm price in dollars",
            Self::ThinMarket => {
                "a market had too few dollars, minutes or hours of trading in these 24 hours"
            }
            Self::ThinWindow => "too few dollars were traded near this price",
            Self::OneParty => "nearly all the volume is that of one or two takers",
            Self::Disputed => "much was also traded at quite another price",
            Self::Moved => "the newest trades are far from the earlier ones",
            Self::NoRecentTrade => "nothing was traded near this price in the last hour",
            Self::Incomplete => "some of these minutes' ledgers are missing, stale or failed",
        }
    }

    /// Whether trades contradict the figure, rather than being too few to bear it out.
    pub fn is_conflict(self) -> bool {
        matches!(self, Self::Disputed | Self::Moved)
    }
}
