//! A range of time, cut into periods of a round length.

const SECOND: i64 = 1000;
pub(super) const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;

const LENGTHS: [i64; 15] = [
    SECOND,
    2 * SECOND,
    5 * SECOND,
    15 * SECOND,
    30 * SECOND,
    MINUTE,
    2 * MINUTE,
    5 * MINUTE,
    15 * MINUTE,
    30 * MINUTE,
    HOUR,
    2 * HOUR,
    3 * HOUR,
    6 * HOUR,
    12 * HOUR,
];
/// There is one more if the range begins in the middle of a period.
const MAX_PERIODS: i64 = 60;

#[derive(Debug)]
pub(super) struct Periods {
    pub(super) start_ms: i64,
    pub(super) length_ms: i64,
    pub(super) count: usize,
}

impl Periods {
    /// They begin at round times on a clock that is `offset_ms` ahead of UTC.
    pub(super) fn covering(first_ms: i64, last_ms: i64, offset_ms: i64) -> Self {
        let last_ms = last_ms.max(first_ms);
        // In whole seconds, since `1h` is read a moment before the clock is.
        let shortest = (last_ms - first_ms) / SECOND * SECOND / MAX_PERIODS;
        let whole_days = (shortest + DAY - 1) / DAY * DAY;
        let length_ms = LENGTHS.into_iter().find(|length| *length >= shortest).unwrap_or(whole_days);

        let start_ms = first_ms - (first_ms + offset_ms).rem_euclid(length_ms);
        Self { start_ms, length_ms, count: ((last_ms - start_ms) / length_ms + 1) as usize }
    }

    pub(super) fn position_of(&self, time_ms: i64) -> usize {
        (((time_ms - self.start_ms) / self.length_ms) as usize).min(self.count - 1)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_few_round_periods_cover_any_range(
            first in 0..20_000 * DAY,
            span in prop_oneof![0..2 * MINUTE, 0..2 * DAY, 0..20_000 * DAY],
            offset in (-48..56i64).prop_map(|quarters| quarters * 15 * MINUTE),
        ) {
            let periods = Periods::covering(first, first + span, offset);
            prop_assert!(periods.count <= 62);
            prop_assert_eq!((periods.start_ms + offset) % periods.length_ms, 0);
            prop_assert_eq!(periods.position_of(first), 0);
            prop_assert!(first + span < periods.start_ms + periods.count as i64 * periods.length_ms);
        }
    }
}
