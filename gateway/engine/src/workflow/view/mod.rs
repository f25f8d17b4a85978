//! Runs for a client that asks about them again and again. All of this blocks.
//!
//! `index` lists them, and keeps a `reader` for each that is looked at. That reads only the lines which its file has
//! gained. `nodes` makes a graph of its steps, and `details` describes one of them.

mod details;
mod index;
mod iterations;
mod nodes;
mod reader;

pub(crate) use index::RunIndex;
