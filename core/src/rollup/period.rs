use crate::{Timestamp, table::labels};

labels! {
    /// The length of a candle. Periods begin on UTC boundaries.
    Period {
        Minute = "minute",
        Hour = "hour",
        Day = "day",
    }
}

impl Period {
    /// The start of the period in which a time falls.
    pub fn start(self, time: Timestamp) -> Timestamp {
        let millis = time.millis().unsigned_abs();
        Timestamp::from_millis(millis - millis % self.millis())
    }

    /// The start of the period after the one in which a time falls.
    pub fn end(self, time: Timestamp) -> Timestamp {
        Timestamp::from_millis(self.start(time).millis().unsigned_abs() + self.millis())
    }

    const fn millis(self) -> u64 {
        match self {
            Self::Minute => 60_000,
            Self::Hour => 3_600_000,
            Self::Day => 86_400_000,
        }
    }
}
