//! Our dates as croner's. Its own adapter is for jiff 1, and jq already brings jiff 0.2 with its time zones.

use std::cmp::Ordering;

use croner::{CivilDate, CivilDateTime, CivilTime, CronDateTime, CronError, Resolution, Weekday};
use jiff::civil::DateTime;
use jiff::tz::AmbiguousOffset;
use jiff::{SignedDuration, Zoned};

#[derive(Clone)]
pub(super) struct CronTime(pub(super) Zoned);

impl CronDateTime for CronTime {
    fn to_civil(&self) -> CivilDateTime {
        let Self(time) = self;
        let wide = |part: i8| u32::from(part.unsigned_abs());
        CivilDateTime::new(
            CivilDate::from_parts_unchecked(time.year().into(), wide(time.month()), wide(time.day())),
            CivilTime::from_parts_unchecked(wide(time.hour()), wide(time.minute()), wide(time.second())),
        )
    }

    fn civil_weekday(&self) -> Weekday {
        Weekday::from_days_from_sunday(self.0.weekday().to_sunday_zero_offset().unsigned_abs().into())
    }

    fn resolve_civil(&self, civil: CivilDateTime) -> Result<Resolution<Self>, CronError> {
        let year = civil.year().try_into().map_err(|_| CronError::InvalidDate)?;
        let [month, day, hour, minute, second] =
            [civil.month(), civil.day(), civil.hour(), civil.minute(), civil.second()].map(|part| part as i8);
        let local = DateTime::new(year, month, day, hour, minute, second, 0).map_err(|_| CronError::InvalidDate)?;

        let candidates = self.0.time_zone().to_ambiguous_zoned(local);
        let wrap = |time: Result<Zoned, jiff::Error>| time.map(Self).map_err(|_| CronError::InvalidTime);
        Ok(match candidates.offset() {
            AmbiguousOffset::Gap { .. } => Resolution::Gap,
            AmbiguousOffset::Unambiguous { .. } => Resolution::Single(wrap(candidates.earlier())?),
            AmbiguousOffset::Fold { .. } => {
                Resolution::Ambiguous(wrap(candidates.clone().earlier())?, wrap(candidates.later())?)
            }
        })
    }

    fn checked_add_seconds(&self, seconds: i64) -> Option<Self> {
        self.0.checked_add(SignedDuration::from_secs(seconds)).ok().map(Self)
    }

    fn cmp_instant(&self, other: &Self) -> Ordering {
        self.0.timestamp().cmp(&other.0.timestamp())
    }
}
