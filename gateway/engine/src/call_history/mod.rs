//! Pages and sums of the call log, for a reader that asks again whenever a call is added.

mod id;
mod index;
mod page;
mod periods;
mod sums;
#[cfg(test)]
mod tests;

pub(crate) use id::find;
pub(crate) use index::CallIndex;
pub(crate) use page::page;
pub(crate) use sums::sums;
