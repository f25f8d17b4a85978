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
    let wishes: Vec<_> = candidates.iter().map(Wish::of).collect();
    let mut demand: HashMap<&str, Demand> = reserved.iter().map(|name| (*name, Demand { all: 1, exact: 1 })).collect();
    for wish in &wishes {
        let demand = demand.entry(&wish.legal).or_default();
        demand.all += 1;
        demand.exact += usize::from(wish.is_exact);
    }
    let assign_one = |(candidate, wish): (&Candidate, &Wish)| {
        let Demand { all, exact } = demand[wish.legal.as_str()];
        // `a_b` keeps its name against `a.b`, which only borrows it.
        let wins = all == 1 || (wish.is_exact && exact == 1);
        if wins && wish.legal.len() <= max_length {
            return Assigned { name: wish.legal.clone(), preferred: wish.legal.clone(), is_contested: false };
        }
        let stem = &wish.legal[..wish.legal.len().min(max_length - SUFFIX_LENGTH - 1)];
        let suffixed = |salt: usize| {
            let hash = clotho_shared::digest(format!("{salt}\0{}\0{}", candidate.server, candidate.tool));
            format!("{stem}_{}", &hash[..SUFFIX_LENGTH])
        };
        // A server could have given another tool exactly that name.
        let name = (0..).map(suffixed).find(|name| !demand.contains_key(name.as_str())).unwrap_or_default();
        Assigned { name, preferred: wish.legal.clone(), is_contested: !wins }
    };
    candidates.iter().zip(&wishes).map(assign_one).collect()
}

#[derive(Clone, Copy, Default)]
struct Demand {
    all: usize,
    exact: usize,
}

struct Wish {
    legal: String,
    is_exact: bool,
}

impl Wish {
    fn of(candidate: &Candidate) -> Self {
        let joint = if candidate.prefix.is_empty() { "" } else { "__" };
        let written = [candidate.prefix, joint, candidate.tool].concat();
        let legal: String =
            written.chars().map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' }).collect();
        // Gemini refuses a name that starts with a digit or a dash.
        let legal =
            if legal.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') { legal } else { format!("_{legal}") };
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
