//! The ECB's rates in the served tier.

use jiff::civil::Date;

use super::{Result, VenueStore, column};
use crate::{Rate, model::ecb};

const DAYS_AT_ONCE: usize = 100;

/// Each run of more than `$3` days without rates, from the wanted start or the oldest rate to today.
const MISSING_RATES: &str = "SELECT to_char(day + 1, 'YYYY-MM-DD'), to_char(next - 1, 'YYYY-MM-DD') \
    FROM (SELECT day, lead(day, 1, (now() AT TIME ZONE 'UTC')::date + 1) OVER (ORDER BY day) AS next \
          FROM (SELECT date FROM fx_rates UNION \
                SELECT greatest((wanted_since AT TIME ZONE 'UTC')::date, $2::date) - 1 \
                FROM exchange_markets WHERE venue = $1 \
                    AND wanted_since < (SELECT coalesce(min(date), 'infinity') FROM fx_rates) \
          ) days(day)) steps \
    WHERE next - day - 1 > $3 ORDER BY day";

impl VenueStore {
    pub(in crate::feed) async fn newest_rates(&self) -> Result<Option<Date>> {
        let query = sqlx::query_as("SELECT to_char(max(date), 'YYYY-MM-DD') FROM fx_rates");
        let newest = self.all::<(Option<String>,)>(query).await?.pop();
        Ok(newest.and_then(|(day,)| day?.parse().ok()))
    }

    /// The first and last day of each stretch without rates that no holiday explains, oldest first.
    pub(in crate::feed) async fn missing_rates(&self) -> Result<Vec<(Date, Date)>> {
        let query = self.query(MISSING_RATES).bind(ecb::FIRST_DAY.to_string());
        let rows = self.all::<(String, String)>(query.bind(ecb::LONGEST_BREAK_DAYS)).await?;
        let days = |(first, last): (String, String)| first.parse().ok().zip(last.parse().ok());
        Ok(rows.into_iter().filter_map(days).collect())
    }

    /// Oldest first, so that an interruption leaves no hole below the newest day. A rate that the
    /// bank has corrected is replaced.
    pub(in crate::feed) async fn write_rates(&self, mut rates: Vec<Rate>) -> Result<()> {
        let sql = "INSERT INTO fx_rates AS old \
                   SELECT DISTINCT ON (date, currency) * \
                   FROM unnest($1::date[], $2, $3::numeric[]) AS new(date, currency, rate) \
                   ON CONFLICT (date, currency) DO UPDATE SET rate = excluded.rate \
                   WHERE old.rate <> excluded.rate";
        rates.sort_by_key(|rate| rate.date);
        let days: Vec<_> = rates.chunk_by(|one, other| one.date == other.date).collect();
        for rates in days.chunks(DAYS_AT_ONCE).map(<[_]>::concat) {
            let query = sqlx::query_as(sql).bind(column(&rates, |it| it.date.to_string()));
            let query = query.bind(column(&rates, |it| it.currency.clone()));
            self.all::<()>(query.bind(column(&rates, |it| it.rate.to_string()))).await?;
        }
        Ok(())
    }
}
