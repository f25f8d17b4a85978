//! What each step of one list waits for. Steps are named by their place in that list.

use std::collections::{BTreeSet, HashMap};

use super::document::{Step, Text};

pub(super) struct Graph {
    pub(super) dependencies: Vec<Vec<usize>>,
    /// The steps whose `onError` it is.
    pub(super) guarded: Vec<Vec<usize>>,
}

impl Graph {
    /// A name that is no step's is left out.
    pub(super) fn of(steps: &[Step]) -> Self {
        let places: HashMap<_, _> = steps.iter().enumerate().map(|(place, step)| (&step.id.value, place)).collect();
        let place_of = |id: &Text| places.get(&id.value).copied();
        let mut guarded = vec![Vec::new(); steps.len()];
        for (place, step) in steps.iter().enumerate() {
            step.on_error.iter().filter_map(place_of).for_each(|handler| guarded[handler].push(place));
        }
        let dependencies =
            |step: &Step| Vec::from_iter(BTreeSet::from_iter(step.depends_on.iter().filter_map(place_of)));
        Self { dependencies: steps.iter().map(dependencies).collect(), guarded }
    }

    pub(super) fn before(&self, place: usize) -> impl Iterator<Item = usize> {
        self.dependencies[place].iter().chain(&self.guarded[place]).copied()
    }

    /// Every step that has ended by the time this one starts. In a cycle, it is among them.
    pub(super) fn ancestors(&self, place: usize) -> BTreeSet<usize> {
        let (mut found, mut unvisited) = (BTreeSet::new(), vec![place]);
        while let Some(next) = unvisited.pop() {
            unvisited.extend(self.before(next).filter(|earlier| found.insert(*earlier)));
        }
        found
    }
}
