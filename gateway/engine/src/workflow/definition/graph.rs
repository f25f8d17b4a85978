//! What each step of one list waits for. A step is identified by its index in that list.

use std::collections::{BTreeSet, HashMap};

use super::document::{Step, Text};

pub(crate) struct Graph {
    pub(crate) dependencies: Vec<Vec<usize>>,
    /// For each step, the steps that name it as their `onError`.
    pub(crate) guarded: Vec<Vec<usize>>,
}

impl Graph {
    /// References to unknown steps are left out.
    pub(crate) fn of(steps: &[Step]) -> Self {
        let indexes: HashMap<_, _> = steps.iter().enumerate().map(|(index, step)| (&step.id.value, index)).collect();
        let index_of = |id: &Text| indexes.get(&id.value).copied();

        let mut dependencies = Vec::new();
        let mut guarded = vec![Vec::new(); steps.len()];
        for (index, step) in steps.iter().enumerate() {
            let unique: BTreeSet<_> = step.depends_on.iter().filter_map(index_of).collect();
            dependencies.push(Vec::from_iter(unique));
            if let Some(handler) = step.on_error.as_ref().and_then(index_of) {
                guarded[handler].push(index);
            }
        }
        Self { dependencies, guarded }
    }

    /// The steps that this one waits for directly.
    pub(crate) fn before(&self, index: usize) -> impl Iterator<Item = usize> {
        self.dependencies[index].iter().chain(&self.guarded[index]).copied()
    }

    /// Every step that has ended by the time this one starts. In a cycle, that includes the step itself.
    pub(crate) fn ancestors(&self, index: usize) -> BTreeSet<usize> {
        let mut found = BTreeSet::new();
        let mut unvisited = vec![index];
        while let Some(next) = unvisited.pop() {
            for earlier in self.before(next) {
                if found.insert(earlier) {
                    unvisited.push(earlier);
                }
            }
        }
        found
    }

    /// The steps that are in a cycle with this one, in order. It is empty if there is no such cycle.
    pub(crate) fn cycle_through(&self, index: usize) -> Vec<usize> {
        let ancestors = self.ancestors(index);
        if !ancestors.contains(&index) {
            return Vec::new();
        }
        ancestors.into_iter().filter(|other| self.ancestors(*other).contains(&index)).collect()
    }
}
