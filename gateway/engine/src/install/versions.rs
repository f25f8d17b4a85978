//! The order of versions. Publishers use SemVer, Python's forms and dates, so no one standard's parser reads them all.

use std::cmp::Ordering;

/// `None` if they differ and either does not start with a number.
pub(super) fn compare(a: &str, b: &str) -> Option<Ordering> {
    if a == b {
        return Some(Ordering::Equal);
    }
    Some(Version::parse(a)?.cmp(&Version::parse(b)?))
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Version {
    release: Vec<u64>,
    stage: Stage,
    suffix: Vec<Part>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Development,
    Prerelease,
    Final,
    Post,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Number(u64),
    Word(String),
}

impl Version {
    fn parse(text: &str) -> Option<Self> {
        let text = text.trim_start_matches(['v', 'V']).split('+').next()?.to_ascii_lowercase();
        let (release, suffix) =
            text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));

        let numbers = release.trim_end_matches('.').split('.').map(|number| number.parse().ok());
        let mut release: Vec<u64> = numbers.collect::<Option<_>>()?;
        while release.pop_if(|number| *number == 0).is_some() {}

        let suffix = parts(suffix);
        let stage = match suffix.first() {
            None => Stage::Final,
            Some(Part::Word(word)) if word == "post" => Stage::Post,
            Some(Part::Word(word)) if word == "dev" => Stage::Development,
            Some(_) => Stage::Prerelease,
        };
        Some(Self { release, stage, suffix })
    }
}

/// The runs of digits and of letters.
fn parts(suffix: &str) -> Vec<Part> {
    let kind = |byte: &u8| (byte.is_ascii_digit(), byte.is_ascii_alphabetic());
    let runs = suffix.as_bytes().chunk_by(|a, b| kind(a) == kind(b)).filter(|run| run[0].is_ascii_alphanumeric());
    runs.map(String::from_utf8_lossy)
        .map(|run| run.parse().map_or_else(|_| Part::Word(run.into()), Part::Number))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_of_each_form_are_ordered() {
        let ascending = "0.9.9 1.0.dev1 1.0.0-alpha 1.0.0-alpha.2 1.0.0-alpha.10 1.0rc1 1.0.0 1.0.post1 v1.2 V1.3 1.10.0 \
                         2026-01-09 2026-01-10 2026.8.31";
        let versions: Vec<_> = ascending.split(' ').collect();
        for (i, a) in versions.iter().enumerate() {
            for (j, b) in versions.iter().enumerate() {
                assert_eq!(compare(a, b), Some(i.cmp(&j)), "{a} and {b}");
            }
        }
        assert_eq!(compare("1.0", "1.0.0+build"), Some(Ordering::Equal));
        assert_eq!([compare("nightly", "1.0"), compare("1.0", "")], [None, None]);
    }
}
