//! Reports what a request spent, however it ends.

use super::Show;
use super::draft::Draft;
use crate::agent::{Model, Update};

/// A cancelled request is only dropped, so the report is made on drop.
pub(super) struct Meter<'a> {
    pub(super) draft: Draft<'a>,
    model: &'a Model,
    show: Show<'a>,
    has_failed: bool,
}

impl<'a> Meter<'a> {
    pub(super) fn new(model: &'a Model, show: Show<'a>) -> Self {
        Self { draft: Draft::new(show), model, show, has_failed: false }
    }

    pub(super) fn finish(mut self, is_answered: bool) {
        self.has_failed = !is_answered;
        self.draft.tokens.is_final = is_answered && self.draft.tokens.total() > 0;
    }
}

impl Drop for Meter<'_> {
    fn drop(&mut self) {
        // A request that fails before the model has begun costs nothing.
        if !self.has_failed || self.draft.has_begun() {
            (self.show)(Update::Spent { model: self.model, tokens: self.draft.tokens });
        }
    }
}
