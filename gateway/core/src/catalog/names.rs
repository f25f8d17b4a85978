//! The names that tools are exposed under: legal for every provider, unique, and stable.

use std::collections::HashMap;

const SUFFIX_LENGTH: usize = 8;

pub(crate) struct Candidate<'a> {
    pub(crate) server: &'a str,
    pub(crate) prefix: &'a str,
    pub(crate) tool: &'a str,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Assigned {
    pub(crate) name: String,
    /// The name before it was cut or suffixed.
    pub(crate) preferred: String,
    pub(crate) is_contested: bool,
}

/// One name for each candidate, of at most `max_length` characters from `[A-Za-z0-9_-]`. The
/// result does not depend on their order, and no candidate gets a `reserved` name.
pub(crate) fn assign(candidates: &[Candidate], reserved: &[&str], max_length: usize) -> Vec<Assigned> {
    let preferred: Vec<_> =
        candidates.iter().map(|candidate| Preferred::of(candidate.prefix, candidate.tool)).collect();
    let mut claims: HashMap<&str, Claims> = reserved.iter().map(|name| (*name, Claims { all: 1, exact: 1 })).collect();
    for name in &preferred {
        let claims = claims.entry(&name.legal).or_default();
        claims.all += 1;
        claims.exact += usize::from(name.is_exact);
    }

    let assign_one = |(candidate, Preferred { legal, is_exact }): (&Candidate, &Preferred)| {
        let Claims { all, exact } = claims[legal.as_str()];
        // `a_b` keeps its name against `a.b`, which only borrows it.
        let wins = all == 1 || (*is_exact && exact == 1);
        if wins && legal.len() <= max_length {
            return Assigned { name: legal.clone(), preferred: legal.clone(), is_contested: false };
        }
        let suffixed = |salt: usize| {
            let hash = clotho_shared::digest(format!("{salt}\0{}\0{}", candidate.server, candidate.tool));
            format!("{}_{}", stem(legal, max_length), &hash[..SUFFIX_LENGTH])
        };
        // A server could have given another tool exactly that name.
        let name = (0..).map(suffixed).find(|name| !claims.contains_key(name.as_str())).unwrap_or_default();
        Assigned { name, preferred: legal.clone(), is_contested: !wins }
    };
    candidates.iter().zip(&preferred).map(assign_one).collect()
}

/// Whether [`assign`] could give `name` to a tool with this prefix, or with `tool` to that very one.
pub(crate) fn could_assign(name: &str, prefix: &str, tool: Option<&str>, max_length: usize) -> bool {
    let legal = Preferred::of(prefix, tool.unwrap_or_default()).legal;
    let stem = stem(&legal, max_length);
    match tool {
        None => prefix.is_empty() || name.starts_with(stem),
        Some(_) => name == legal || (name.starts_with(stem) && name.len() == stem.len() + 1 + SUFFIX_LENGTH),
    }
}

/// A prefix as it appears in exposed names.
pub(crate) fn legal_prefix(prefix: &str) -> String {
    Preferred::of("", prefix).legal
}

/// As much of a name as leaves room for a suffix.
fn stem(legal: &str, max_length: usize) -> &str {
    &legal[..legal.len().min(max_length - SUFFIX_LENGTH - 1)]
}

/// How many tools want one name, and how many of them are written exactly so.
#[derive(Clone, Copy, Default)]
struct Claims {
    all: usize,
    exact: usize,
}

/// The name that a tool gets if it fits and no other wants it.
struct Preferred {
    legal: String,
    is_exact: bool,
}

impl Preferred {
    fn of(prefix: &str, tool: &str) -> Self {
        let separator = if prefix.is_empty() { "" } else { "__" };
        let written = [prefix, separator, tool].concat();
        let mut legal: String =
            written.chars().map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' }).collect();
        // Gemini refuses a name that starts with a digit or a dash.
        if !legal.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') {
            legal.insert(0, '_');
        }
        Self { is_exact: legal == written, legal }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn names(tools: &[(&str, &str, &str)]) -> Vec<String> {
        let candidates: Vec<_> =
            tools.iter().map(|(server, prefix, tool)| Candidate { server, prefix, tool }).collect();
        assign(&candidates, &["bash"], 64).into_iter().map(|assigned| assigned.name).collect()
    }

    #[test]
    fn names_are_the_same_in_every_release() {
        let tools = [("s", "s", "a.b"), ("s", "s", "c.d"), ("s", "s", "c_d"), ("t", "", "bash"), ("3d", "3d", "x")];
        assert_eq!(names(&tools), ["s__a_b", "s__c_d_fac6d67e", "s__c_d", "bash_dc5960fa", "_3d__x"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_name_can_be_traced_to_its_prefix(prefix in "[a3.é]{0,3}|p{50,70}", tool in "bash|[a.é_1]{1,3}|x{60}") {
            let name = &names(&[("s", &prefix, &tool)])[0];
            prop_assert!(could_assign(name, &prefix, None, 64));
            prop_assert!(could_assign(name, &prefix, Some(&tool), 64));
            prop_assert!(!could_assign(name, "other", None, 64));
            prop_assert!(!could_assign(name, "other", Some(&tool), 64));
        }

        #[test]
        fn names_are_legal_unique_and_independent_of_order(
            tools in prop::collection::btree_map(("[ab]", "bash|[a.é_1]{1,3}|x{60}[ab.]{1,9}"), "a?", 0..20),
        ) {
            let mut tools: Vec<_> = tools.iter().map(|((server, tool), prefix)| (&**server, &**prefix, &**tool)).collect();
            let assigned = names(&tools);
            let is_legal = |name: &String| name.len() <= 64 && name.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-".contains(&b));
            prop_assert!(assigned.iter().all(|name| is_legal(name) && name != "bash"));
            prop_assert_eq!(assigned.iter().collect::<HashSet<_>>().len(), tools.len());
            tools.reverse();
            prop_assert_eq!(names(&tools).into_iter().rev().collect::<Vec<_>>(), assigned);
        }
    }
}
