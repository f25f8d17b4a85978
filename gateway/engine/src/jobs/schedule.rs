//! When a job is due. Nothing here reads the clock: each function is given the time.

use anyhow::{Context, Result, anyhow, bail, ensure};
use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, Zoned};

use super::cron_time::CronTime;

const FIELDS: &str =
    "write five fields (minute 0-59, hour 0-23, day 1-31, month 1-12, weekday 0-7), or six with seconds first";
const MAX_EXPRESSION: usize = 500;
/// As in cron, a clock that goes back by more than this was wrong before, and its times are not waited for.
const MAX_STEP_BACK: SignedDuration = SignedDuration::from_hours(3);

pub(super) struct Schedule {
    cron: Cron,
    expression: String,
    /// `None` follows the system's, which can change while the daemon runs.
    zone: Option<TimeZone>,
}

/// How far a schedule has been followed.
pub(super) struct Cursor {
    /// No time up to this one is due any more.
    handled: Timestamp,
    /// Where the clock was set back to, while it is far behind `handled`.
    set_back_to: Option<Timestamp>,
}

pub(super) fn zone_named(name: &str) -> Result<TimeZone> {
    TimeZone::get(name.trim()).map_err(|_| {
        if jiff::tz::db().is_definitively_empty() {
            anyhow!("this machine has no time zone database; install the package tzdata, or write UTC")
        } else {
            anyhow!("there is no time zone {name:?}; write one such as Europe/Paris or UTC")
        }
    })
}

impl Schedule {
    pub(super) fn new(expression: &str, zone: Option<TimeZone>, now: Timestamp) -> Result<Self> {
        ensure!(expression.len() <= MAX_EXPRESSION, "the expression is over the limit of {MAX_EXPRESSION} bytes");
        let fields: Vec<_> = expression.split_whitespace().collect();
        let is_hourly = match fields[..] {
            [nickname] if nickname.starts_with('@') => nickname.eq_ignore_ascii_case("@hourly"),
            [_, hour, _, _, _] | [_, _, hour, _, _, _] => matches!(hour, "*" | "*/1" | "0-23"),
            _ => bail!(FIELDS),
        };

        // A job for every hour follows real time. Any other runs once for an hour that is skipped or repeated.
        let rule = if is_hourly { FixedTimeRule::NoWildcard } else { FixedTimeRule::All };
        let parser = CronParser::builder().fixed_time_rule(rule).sloppy_ranges(true).build();
        let expression = fields.join(" ");
        let cron =
            parser.parse(&expression).map_err(|error| anyhow!("this is not a cron expression ({error}); {FIELDS}"))?;

        let schedule = Self { cron, expression, zone };
        schedule.next_after(now).context("no date matches this expression, so the job would never run")?;
        Ok(schedule)
    }

    pub(super) fn next_after(&self, time: Timestamp) -> Option<Zoned> {
        let whole_second = Timestamp::from_second(time.as_second()).ok()?;
        let CronTime(next) = self.cron.find_next_occurrence(&CronTime(self.local(whole_second)), false).ok()?;
        Some(next)
    }

    pub(super) fn local(&self, time: Timestamp) -> Zoned {
        time.to_zoned(self.zone.clone().unwrap_or_else(TimeZone::system))
    }

    /// As it is written. A job whose schedule reads differently starts anew.
    pub(super) fn describe(&self) -> String {
        let zone = self.zone.as_ref().and_then(TimeZone::iana_name).unwrap_or("local time");
        format!("{} ({zone})", self.expression)
    }

    pub(super) fn in_words(&self) -> String {
        self.cron.describe()
    }

    /// `run.date` of a run that begins then.
    pub(super) fn date(&self, time: Timestamp) -> String {
        self.local(time).date().to_string()
    }

    pub(super) fn warning(&self) -> Option<String> {
        let lacks_zone = self.zone.is_none() && TimeZone::try_system().is_err();
        lacks_zone.then(|| "this machine's time zone is not known, so its times are in UTC; set `timezone`".into())
    }
}

impl Cursor {
    pub(super) fn at(handled: Timestamp) -> Self {
        Self { handled, set_back_to: None }
    }

    /// The first time that has not been handled. However many have passed, only this one is due.
    pub(super) fn next(&mut self, schedule: &Schedule, now: Timestamp) -> Option<Zoned> {
        // `handled` is kept, since a clock that is wrong after a boot is soon put right again.
        let is_far_behind = self.handled.duration_since(now) > MAX_STEP_BACK;
        self.set_back_to = is_far_behind.then(|| self.set_back_to.map_or(now, |earlier| earlier.min(now)));
        schedule.next_after(self.set_back_to.unwrap_or(self.handled))
    }
}

/// RFC 3339, with the zone's offset.
pub(super) fn format_time(time: &Zoned) -> String {
    time.strftime("%Y-%m-%dT%H:%M:%S%:z").to_string()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// The rules of Paris, so that these tests need no database.
    const PARIS: &str = "CET-1CEST,M3.5.0,M10.5.0/3";
    /// Its clocks move by half an hour.
    const LORD_HOWE: &str = "<+1030>-10:30<+11>-11,M10.1.0,M4.1.0";
    const OTHER_ZONES: [&str; 6] = [
        "NST3:30NDT,M3.2.0,M11.1.0",                    // St John's
        "<+1245>-12:45<+1345>,M9.5.0/2:45,M4.1.0/3:45", // Chatham
        "<-04>4<-03>,M9.1.6/24,M4.1.6/24",              // Santiago, which skips a midnight
        "CST5CDT,M3.2.0/0,M11.1.0/1",                   // Havana, which also repeats one
        "IST-1GMT0,M10.5.0,M3.5.0/1",                   // Dublin, whose standard time is in summer
        "<+00>0<+02>-2,M3.5.0/1,M10.5.0/3",             // Troll, whose clocks move by two hours
    ];

    fn time(text: &str) -> Timestamp {
        text.parse().unwrap()
    }

    fn in_paris(expression: &str) -> Result<Schedule> {
        Schedule::new(expression, Some(TimeZone::posix(PARIS).unwrap()), time("2026-01-01T00:00Z"))
    }

    /// When a job that is new at the first reading of the clock runs.
    fn firings(expression: &str, clock: impl IntoIterator<Item = Timestamp>) -> Vec<String> {
        let times = firings_in(PARIS, expression, clock);
        times.iter().map(|time| time.strftime("%m-%d %H:%M%z").to_string()).collect()
    }

    fn firings_in(zone: &str, expression: &str, clock: impl IntoIterator<Item = Timestamp>) -> Vec<Zoned> {
        let schedule = Schedule::new(expression, Some(TimeZone::posix(zone).unwrap()), Timestamp::UNIX_EPOCH).unwrap();
        let mut clock = clock.into_iter();
        let mut cursor = Cursor::at(clock.next().unwrap());
        let mut fired = Vec::new();
        for now in clock {
            if cursor.next(&schedule, now).unwrap().timestamp() <= now {
                fired.push(schedule.local(now));
                cursor = Cursor::at(now);
            }
        }
        fired
    }

    /// A timer is always a little late.
    fn every_minute(from: &str, hours: i64) -> impl Iterator<Item = Timestamp> + use<> {
        let from = time(from) + SignedDuration::from_millis(3);
        (0..=hours * 60).map(move |minute| from + SignedDuration::from_mins(minute))
    }

    #[test]
    fn sunday_is_0_or_7_and_a_sixth_field_is_the_seconds() {
        let after_friday_noon =
            |expression| format_time(&in_paris(expression).unwrap().next_after(time("2026-01-02T11:00Z")).unwrap());
        for (expression, expected) in [
            ("0 7 * * 0", "2026-01-04T07:00:00+01:00"),
            ("0 7 * * 7", "2026-01-04T07:00:00+01:00"),
            ("0 7 * * 1-5", "2026-01-05T07:00:00+01:00"),
            (" 0\t7 * * mon-FRI ", "2026-01-05T07:00:00+01:00"),
            ("15 0 7 * * *", "2026-01-03T07:00:15+01:00"),
            ("0 7 * * sat-sun", "2026-01-03T07:00:00+01:00"),
            ("0 7 20 * 6", "2026-01-03T07:00:00+01:00"),
            ("5/20 * * * *", "2026-01-02T12:05:00+01:00"),
            ("@daily", "2026-01-03T00:00:00+01:00"),
            ("0 0 29 2 *", "2028-02-29T00:00:00+01:00"),
        ] {
            assert_eq!(after_friday_noon(expression), expected, "{expression}");
        }
    }

    #[test]
    fn a_bad_expression_is_refused_with_its_cause() {
        for (expression, cause) in [
            ("0 7 * *", "five fields"),
            ("0 0 7 * * * 2030", "five fields"),
            ("60 7 * * *", "not a cron expression"),
            ("@reboot", "not a cron expression"),
            ("0 0 30 2 *", "never run"),
            (&format!("{}10 * * * *", "1,".repeat(250)), "limit of 500"),
        ] {
            let error = in_paris(expression).err().unwrap().to_string();
            assert!(error.contains(cause), "{expression}: {error}");
        }
        in_paris(&format!("{}10 * * * *", "1,".repeat(245))).unwrap();
    }

    #[test]
    fn an_hour_that_summer_time_skips_runs_once_after_it() {
        let night = || every_minute("2026-03-28T23:30Z", 3);
        for expression in ["30 2 * * *", "0 2,3 * * *", "*/20 2 * * *"] {
            assert_eq!(firings(expression, night()), ["03-29 03:00+0200"], "{expression}");
        }
        assert_eq!(firings("0 */2 * * *", night()), ["03-29 03:00+0200", "03-29 04:00+0200"]);
        assert_eq!(firings("45 * * * *", night()), ["03-29 00:45+0100", "03-29 01:45+0100", "03-29 03:45+0200"]);
    }

    #[test]
    fn an_hour_that_winter_time_repeats_runs_once_unless_the_job_is_hourly() {
        let night = || every_minute("2026-10-24T23:30Z", 3);
        assert_eq!(firings("30 2 * * *", night()), ["10-25 02:30+0200"]);
        assert_eq!(firings("0 */2 * * *", night()), ["10-25 02:00+0200"]);
        assert_eq!(firings("*/30 2 * * *", night()), ["10-25 02:00+0200", "10-25 02:30+0200"]);
        assert_eq!(firings("@hourly", night()), ["10-25 02:00+0200", "10-25 02:00+0100", "10-25 03:00+0100"]);
    }

    #[test]
    fn in_every_kind_of_zone_a_daily_job_runs_once_on_each_day_around_a_change() {
        for rules in [PARIS, LORD_HOWE].into_iter().chain(OTHER_ZONES) {
            let zone = TimeZone::posix(rules).unwrap();
            for change in zone.following(time("2026-01-01T00:00Z")).take(2) {
                let start = change.timestamp() - SignedDuration::from_hours(36);
                for (hour, minute) in [23, 0, 1, 2, 3].into_iter().flat_map(|hour| [0, 15, 30, 45].map(|m| (hour, m))) {
                    let clock = every_minute(&start.to_string(), 72).step_by(15);
                    let fired = firings_in(rules, &format!("{minute} {hour} * * *"), clock);
                    let days: Vec<_> = fired.windows(2).map(|two| (two[1].date() - two[0].date()).get_days()).collect();
                    assert_eq!(days, [1, 1], "{rules} {hour}:{minute} {fired:?}");
                }
            }
        }
    }

    #[test]
    fn in_every_kind_of_zone_a_frequent_job_follows_real_time() {
        for rules in [PARIS, LORD_HOWE].into_iter().chain(OTHER_ZONES) {
            for change in TimeZone::posix(rules).unwrap().following(time("2026-01-01T00:00Z")).take(2) {
                let start = change.timestamp() - SignedDuration::from_hours(3);
                let fired = firings_in(rules, "*/15 * * * *", every_minute(&start.to_string(), 6));
                assert_eq!(fired.len(), 24, "{rules} {fired:?}");
            }
        }
    }

    #[test]
    fn after_a_week_of_sleep_it_runs_once() {
        let clock = every_minute("2026-01-01T12:00Z", 1).chain(every_minute("2026-01-08T12:00Z", 24));
        assert_eq!(firings("0 7 * * *", clock), ["01-08 13:00+0100", "01-09 07:00+0100"]);
    }

    #[test]
    fn a_clock_that_goes_back_repeats_nothing_and_stops_nothing() {
        let morning = || every_minute("2026-01-05T05:30Z", 1);
        assert_eq!(firings("0 7 * * *", morning().chain(morning())), ["01-05 07:00+0100"]);

        let wrong_after_boot = every_minute("2001-01-01T00:00Z", 1);
        let clock = morning().chain(wrong_after_boot).chain(every_minute("2026-01-05T09:00Z", 1));
        assert_eq!(firings("0 7 * * *", clock), ["01-05 07:00+0100"]);

        let once_in_the_future = every_minute("2040-01-01T12:00Z", 1).chain(morning());
        assert_eq!(firings("0 7 * * *", once_in_the_future), ["01-05 07:00+0100"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..Default::default() })]

        #[test]
        fn any_text_is_refused_or_has_a_later_time(expression in "([0-9*/,LW#?é-]{1,3} ){5,6}") {
            let now = time("2026-01-01T00:00Z");
            if let Ok(schedule) = in_paris(&expression) {
                prop_assert!(schedule.next_after(now).unwrap().timestamp() > now);
            }
        }
    }
}
